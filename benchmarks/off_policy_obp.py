"""Open Bandit Pipeline's estimates for a small seeded case, which the tests compare ours with.

Run it where `obp` is installed, and save its output as recsys_pipeline_tests/metrics/reference/off_policy.json.
"""

import json

import numpy as np
from obp.ope import DirectMethod, DoublyRobust, InverseProbabilityWeighting, SelfNormalizedInverseProbabilityWeighting

USERS, ITEMS, ROUNDS, K = 6, 8, 60, 3

rng = np.random.default_rng(0)
policy, chances = rng.dirichlet(np.full(ITEMS, 3), USERS), rng.random((USERS, ITEMS)).round(2)
user = np.sort(rng.integers(0, USERS, ROUNDS))
item = np.array([rng.choice(ITEMS, p=policy[who]) for who in user])
reward, propensity = (rng.random(ROUNDS) < 0.4).astype(float), policy[user, item].round(4)
tops = np.array([rng.permutation(ITEMS)[:K] for _ in range(USERS)])
shares = np.zeros((USERS, ITEMS))
np.put_along_axis(shares, tops, 1 / K, axis=1)

given = {"reward": reward, "action": item, "pscore": propensity, "action_dist": shares[user, :, None]}
given["estimated_rewards_by_reg_model"] = chances[user, :, None]
estimators = {
    "ips": InverseProbabilityWeighting(),
    "snips": SelfNormalizedInverseProbabilityWeighting(),
    "direct": DirectMethod(),
    "dr": DoublyRobust(),
}
case = {"user": user, "item": item, "reward": reward, "propensity": propensity, "tops": tops, "chances": chances}
expected = {name: float(estimator.estimate_policy_value(**given)) for name, estimator in estimators.items()}
print(json.dumps({name: values.tolist() for name, values in case.items()} | {"expected": expected}))
