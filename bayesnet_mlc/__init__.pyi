from .data.catalogue import benchmark_credits as benchmark_credits
from .data.catalogue import benchmark_names as benchmark_names
from .data.catalogue import commonest_labels as commonest_labels
from .data.catalogue import load_benchmark as load_benchmark
from .data.read import iter_table as iter_table
from .data.read import read_dataset as read_dataset
from .data.read import read_table as read_table
from .errors import BayesNetError as BayesNetError
from .errors import BayesNetWarning as BayesNetWarning
from .errors import FileFormatError as FileFormatError
from .errors import ImpossibleEvidenceError as ImpossibleEvidenceError
from .errors import TooLargeError as TooLargeError
from .inference.posterior import Posterior as Posterior
from .inference.query import query as query
from .inference.settings import Budget as Budget
from .network.cpd import TableCPD as TableCPD
from .network.input import Input as Input
from .network.logistic import LogisticCPD as LogisticCPD
from .network.mixture import Mixture as Mixture
from .network.network import Network as Network
from .network.variable import Variable as Variable

__version__: str
