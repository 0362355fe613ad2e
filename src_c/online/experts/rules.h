/* From a rule's code to its functions. Where the code is a constant, only that rule is compiled in. */
#ifndef INSTFAST_EXPERT_RULES_H
#define INSTFAST_EXPERT_RULES_H

#include "online/experts/boa.h"
#include "online/experts/exponential.h"
#include "online/experts/mlpoly.h"

/* Fills `weights` and returns their total. An absent expert has a prior of zero. */
INLINE vec weigh(const pool *p, const vec *prior, vec *weights)
{
#define WEIGH(name, numbers, vector) case RULE_##name: return weigh_##name(p, prior, weights);
    switch (p->rule) { EXPERT_RULES(WEIGH) }
#undef WEIGH
    return vec_splat(NAN);
}

/* One round on p->row, which leaves the next weights in the pool. The row holds losses, whose least is
 * `origin`, or with an origin of zero each expert's loss less the combination's. */
INLINE void learn(pool *p, vec origin)
{
#define LEARN(name, numbers, vector) case RULE_##name: learn_##name(p, origin); break;
    switch (p->rule) { EXPERT_RULES(LEARN) }
#undef LEARN
}

#endif
