"""Learning from candidate labeling sets (Jie and Orabona, 2010), on arrays, on Spark and as a stage."""
