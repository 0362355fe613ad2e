/* How a learner turns θ = −F, the summed loss of t rounds, into its next decision; G is `max_norm`.
 *     leader       argmax(θ)
 *     regularised  project(θ / (G √t))
 *     shrunken     radius θ / √(‖θ‖² + G² (t + 3)), with t + 1 for t + 3 in the horizon's last round
 * On a ball the last two play a fraction of the leader, which no scale of θ can overflow.
 */
#ifndef INSTFAST_RULES_H
#define INSTFAST_RULES_H

#include "online/sets/sets.h"

enum rule_kind { RULE_LEADER, RULE_REGULARISED, RULE_SHRUNKEN, RULE_KINDS };

typedef struct {
    int kind;
    double max_norm, horizon; /* infinite where there is none */
} decision_rule;

/* From this ‖θ‖ / G on, the shrunken leader rounds to the leader. */
#define FAR_AWAY 0x1p200

static inline double regularised_step(const decision_rule *rule, double t)
{
    return 1 / (rule->max_norm * sqrt(t > 1 ? t : 1));
}

static inline double leader_fraction(const decision_rule *rule, double radius, double norm, double t)
{
    if (rule->kind == RULE_REGULARISED)
        return fmin(norm * regularised_step(rule, t) / radius, 1);
    const double q = fmin(norm / rule->max_norm, FAR_AWAY);
    return q / sqrt(q * q + (t + (t + 1 == rule->horizon ? 1 : 3)));
}

/* w is NaN if the point to project overflows. It may be θ itself. */
static inline void rule_decide(const decision_rule *rule, const convex_set *set, const double *theta, double t,
                               double *w)
{
    const ptrdiff_t d = set->dim;
    if (rule->kind == RULE_LEADER) {
        set_argmax(set, theta, w);
    } else if (set->kind == SET_BALL) {
        const scaled_norm norm = norm_of(theta, d, 1);
        const double fraction = leader_fraction(rule, set->parameters[0], norm.length / norm.scale, t);
        set_argmax(set, theta, w);
        for (ptrdiff_t c = 0; c < d; c++)
            w[c] *= fraction;
    } else {
        const double step_size = regularised_step(rule, t);
        int finite = 1;
        for (ptrdiff_t c = 0; c < d; c++) {
            w[c] = theta[c] * step_size;
            finite &= isfinite(w[c]) != 0;
        }
        if (finite)
            set_project(set, w, w);
        else
            for (ptrdiff_t c = 0; c < d; c++)
                w[c] = NAN;
    }
}

#endif
