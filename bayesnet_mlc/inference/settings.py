"""The options of a query, until every caller imports them from `engine`."""

from bayesnet_mlc.inference.engine import Budget as Budget
from bayesnet_mlc.inference.engine import Settings as Settings
