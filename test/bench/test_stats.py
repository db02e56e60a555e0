# SPDX-License-Identifier: MIT
"""Known answers for stats.py."""

import unittest
from dataclasses import replace

from stats import Series, noise_floor, pooled_percentiles, verdict


class Percentiles(unittest.TestCase):
    def test_pools_instead_of_averaging(self):
        # The jobs' own medians, 10 and 1000, would average to 505.
        self.assertEqual(pooled_percentiles([{"10": 990}, {"1000": 9, "5000": 1}],
                                            [50, 99, 99.1, 99.9, 100]), [10, 10, 1000, 1000, 5000])

    def test_adds_equal_bins_and_sorts_by_number(self):
        self.assertEqual(pooled_percentiles([{"100": 1, "9": 1}, {"9": 1, "20": 1}], [50, 75]),
                         [9, 20])


class Floor(unittest.TestCase):
    def test_first_gap(self):
        self.assertAlmostEqual(noise_floor([(90, 110), (100, 100), (99, 101), (100, 100)]), 0.2)

    def test_rms_of_the_rest(self):
        pairs = [(100, 100), (99.5, 100.5), (102.5, 97.5), (96.5, 103.5)]
        self.assertAlmostEqual(noise_floor(pairs), 0.05)

    def test_needs_three_among_the_rounds(self):
        self.assertIsNone(noise_floor([(90, 110)] * 3))


class Winner(unittest.TestCase):
    fast = Series("fast", [109, 110, 111], {"depth": 64}, "ram")
    slow = Series("slow", [90, 90, 90], {"depth": 64}, "ram")

    def test_winner_in_either_order(self):
        self.assertEqual(verdict(self.fast, self.slow, 3, 0.099), "fast")
        self.assertEqual(verdict(self.slow, self.fast, 3, 0.099), "fast")

    def test_each_reason(self):
        for reason, other, planned, floor in [
            ("within the noise", self.slow, 3, 0.1),
            ("within the noise", self.fast, 3, 0),
            ("no noise floor", self.slow, 3, None),
            ("fewer than 3 rounds", self.slow, 2, 0),
            ("missing observations", replace(self.slow, samples=[90, 90]), 3, 0),
            ("different geometry", replace(self.slow, geometry={"depth": 128}), 3, 0),
            ("different data semantics", replace(self.slow, semantics="null"), 3, 0),
        ]:
            self.assertEqual(verdict(self.fast, other, planned, floor), f"no winner: {reason}")


if __name__ == "__main__":
    unittest.main()
