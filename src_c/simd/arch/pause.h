/* A hint that this thread is only waiting, which leaves more of a shared core to its sibling. */
#ifndef INSTFAST_PAUSE_H
#define INSTFAST_PAUSE_H

#if defined(__GNUC__) && defined(__x86_64__)
#define PAUSE() __builtin_ia32_pause()
#elif defined(__GNUC__) && defined(__aarch64__)
#define PAUSE() __asm__ volatile("yield")
#else
#define PAUSE() ((void)0)
#endif

#endif
