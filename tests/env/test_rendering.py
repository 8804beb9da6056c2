import gymnasium as gym
import numpy as np

import rul_env  # noqa: F401


def test_rendering(small):
    text, picture = (gym.make("RULTuning-v0", render_mode=mode, **small) for mode in ("ansi", "rgb_array"))
    for env in (text, picture):
        env.reset(options={"window": 8, "n_neighbors": 20})
    assert "simulated fleet, step 0: L = 8, M = 20" in text.render()
    before = picture.render()
    picture.step(np.float32([1, 0]))
    assert picture.render().shape == before.shape
    assert (picture.render() != before).any()
