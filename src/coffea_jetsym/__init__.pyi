from . import plots as plots
from .errors import JetsymError as JetsymError
from .friends import JetProcessor as JetProcessor
from .friends import read_images as read_images
from .friends import run as run
from .ntuples import constituents as constituents
from .observables import Features as Features
from .observables import basics as basics
from .observables import dense_images as dense_images
from .observables import efp as efp
from .observables import images as images
from .observables import isotropy as isotropy
from .observables import jrm as jrm
from .observables import nsubjettiness as nsubjettiness
from .observables import reference_jet as reference_jet
from .simulation import generate as generate
from .studies import study_images as study_images
from .studies import study_jrm as study_jrm
from .training import Tagger as Tagger
from .training import attention_maps as attention_maps
from .workflows import decorrelate as decorrelate
from .workflows import evaluate as evaluate
from .workflows import pretrain as pretrain
from .workflows import select as select
from .workflows import train as train

__version__: str
