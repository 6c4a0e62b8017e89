from .images import read_images as read_images
from .job import Job as Job
from .joining.attach import attach_friends as attach_friends
from .outputs import Outputs as Outputs
from .pipeline import run as run
from .pipeline import run_job as run_job
from .processor import JetProcessor as JetProcessor
