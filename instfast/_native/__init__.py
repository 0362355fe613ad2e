"""The compiled extensions. Their sources are in src_c/."""
