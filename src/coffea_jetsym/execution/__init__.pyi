from .inputs import Input as Input
from .inputs import find_inputs as find_inputs
from .inspection import InputFile as InputFile
from .options import ExecutionOptions as ExecutionOptions
from .runner import ChunkRunner as ChunkRunner
