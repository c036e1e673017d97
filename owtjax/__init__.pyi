from . import networks as networks
from . import signal as signal
from .dynamics import Load as Load
from .dynamics import Motion as Motion
from .dynamics.learned_force import LearnedForce as LearnedForce
from .errors import InputError as InputError
from .errors import SimulationError as SimulationError
from .io.records.record import read_record as read_record
from .io.records.record import write_record as write_record
from .simulation.case import Case as Case
from .simulation.result import Result as Result
from .workflows.calibrate import calibrate as calibrate
from .workflows.ensemble_gradient import ensemble_gradient as ensemble_gradient
from .workflows.forecast import load_forecaster as load_forecaster
from .workflows.learn_ice import learn_ice as learn_ice
from .workflows.learn_ice import load_ice as load_ice
from .workflows.learn_ice import save_ice as save_ice
from .workflows.lifetime import lifetime_fatigue as lifetime_fatigue
from .workflows.load import load_case as load_case
from .workflows.simulate import modes as modes
from .workflows.simulate import simulate as simulate
from .workflows.sweep import sweep as sweep
from .workflows.train import train as train

__version__: str
