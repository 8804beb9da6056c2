"""Train TD3 to tune a predictor on the built-in simulated fleet, and watch it play one episode."""

import gymnasium as gym

import rul_env  # noqa: F401
from rul_agents import make_agent

env = gym.make("RULTuning-v0", windows=range(10, 151, 20), neighbors=[5, 30, 150], render_mode="ansi")
agent = make_agent("td3", env, seed=0).learn(300)  # Stable-Baselines3's TD3, set up for this env

observation, info = env.reset(seed=0, options={"window": 150, "n_neighbors": 150})
print(env.render())
for _ in range(8):
    action, _ = agent.predict(observation, deterministic=True)
    observation, reward, terminated, truncated, info = env.step(action)
    print(env.render())
