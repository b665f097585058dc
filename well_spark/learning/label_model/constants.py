"""The numbers of the label model that were chosen, and not derived. `benchmarks.constants` varies each."""

# The uploaders: the mean of each parameter of `web`, and the standard deviation of concepts around their collection's.
# A collection's own mean deviates by half of that.
LOG_SLOPE = 0.9, 0.3
MIDPOINT = 2.0, 0.4
RECALL = -0.2, 1.6
FALSE_ALARMS = -2.5, 1.5
SKEW = 1.0  # how far the midpoint rises with the skewness of the scores
VISIBLE = 2.5  # the log likelihood ratio from which labels are taken to follow the pictures

# In log odds, where labels name hardly any of a concept's items.
CEILING = 1.7  # by which the share that shows it falls short, since some of those that are named only look alike
UNTYPICAL = 3.0  # by which it reaches beyond the typical pictures, which are those that careful uploaders name
NAME_REACH = 2.2  # and further, if its name's zero-shot score is a part of the detector
CAREFUL = 14.0  # that reach falls by a factor of e for each 1 / CAREFUL of the labels that falls on arbitrary items
LOOK_ALIKES = 0.3  # how often a look-alike is then named, beside an item that shows the concept

# Standard deviations of the true line around the one that web labels or a name give.
LEVEL_ERROR = 0.5  # of its level in log odds: once for all of a collection's concepts alike, and once for each alone
NAME_ERROR = 1.3  # the same where no web labels speak, but only a name or examples
SLOPE_ERROR = 0.35  # of the logarithm of its slope
DIRECTION_ERROR = 1.2  # of a change of the detector's weights, in log odds for a row of unit length
SUREST = 40.0  # no estimate is surer than a sample of so many tags, until people have answered

# People and judges.
FAIR = 0.6  # the prior probability that a person's labels were not chosen for their answers
UNUSUAL = 0.1  # the prior probability that an annotator treats a concept otherwise than the rest

# The zero-shot score.
WEIGHT = 25.0, 0.2  # the labels that earn half of the weight beside it, and the standard deviation of that weight
KNOWN = 1.5, 17.0, -20.0  # the log odds that a name is known, by the lift of its examples and the slope of its line
UNNAMED = 1.8, -4.0  # the log odds by the standardised score alone, where neither labels nor a name say more

# Bulk uploads.
FEW = 5  # labels, that one counts as. So few also leave a concept's level in doubt
NEAR_COPY = 0.15  # of the squared distance at which an item usually has its nearest neighbour
BORNE_OUT = 0.4  # the cosine that the mean picture of one uploader or one text must have to that of the other labels

# Groups.
ANY_ODDS = 2.0  # in log odds: a group tends to cover more items than its members' own detectors flag
TEMPERATURE = 1.5  # expectation-maximisation learns from its own answers, and so grows too sure
