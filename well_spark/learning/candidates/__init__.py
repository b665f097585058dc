"""Learning from candidate labeling sets: the maximum margin set method of Jie and Orabona (2010)."""
