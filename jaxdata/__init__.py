from jaxdata._dataset.create import create
from jaxdata._dataset.dataset import Dataset, dataset
from jaxdata._dataset.info import info
from jaxdata._errors import DataError
from jaxdata._readers.idx import read_idx
