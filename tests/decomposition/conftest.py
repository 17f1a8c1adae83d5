import numpy as np
import pytest

# Jeffers (1967): correlations of 13 properties of pit props, below the diagonal, in thousandths.
JEFFERS = """
    954
    364  297
    342  284  882
   -129 -118 -148  220
    313  291  153  381  364
    496  503  -29  174  296  813
    424  419  -54  -59    4   90  372
    592  648  125  137  -39  211  465  482
    545  569  -81  -14   37  274  679  557  526
     84   76  162   97  -91  -36 -113   61   85 -319
    -19  -36  220  169 -145   24 -232 -357 -127 -368   29
    134  144  126   15 -208 -329 -424 -202  -76 -291    7  184
"""


@pytest.fixture
def pitprops():
    lower = np.zeros((13, 13))
    lower[np.tril_indices(13, -1)] = np.array(JEFFERS.split(), float) / 1000
    return lower + lower.T + np.eye(13)
