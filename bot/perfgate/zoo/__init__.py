"""The zoo: which models to run, where they come from and what they are fed."""

from perfgate.zoo.backends.command import CommandSpec, Parser, RegexParser
from perfgate.zoo.backends.engine import EngineSpec
from perfgate.zoo.backends.module import ModuleSpec
from perfgate.zoo.backends.onnxruntime import OnnxRuntimeSpec
from perfgate.zoo.backends.serve import ServeSpec
from perfgate.zoo.backends.spec import BackendSpec
from perfgate.zoo.cases import Case, check_selection, select_cases
from perfgate.zoo.checksums import model_digest
from perfgate.zoo.fetching import fetch_model
from perfgate.zoo.inputs import input_shapes, make_inputs
from perfgate.zoo.loading import load_zoo, parse_zoo
from perfgate.zoo.precision import Precision
from perfgate.zoo.schema import Entry, Zoo
from perfgate.zoo.sections import InputSpec
from perfgate.zoo.single import find_case, other_backends, parse_input_dim
from perfgate.zoo.sources import CommandSource, FileSource, HubSource, RecipeSource, UrlSource
