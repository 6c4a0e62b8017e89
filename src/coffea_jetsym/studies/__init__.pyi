from .images import run_image_study as run_image_study
from .images import study_images as study_images
from .jrm import run_jrm_study as run_jrm_study
from .jrm import study_jrm as study_jrm
from .scheduling import ScheduleOptions as ScheduleOptions
