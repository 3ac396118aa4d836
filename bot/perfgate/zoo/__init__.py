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
from perfgate.zoo.schema import (
    Entry,
    InputSpec,
    OutputSpec,
    Tolerance,
    Zoo,
)
from perfgate.zoo.single import find_case, other_backends, parse_input_dim
from perfgate.zoo.sources import (
    CommandSource,
    FileSource,
    HubSource,
    RecipeSource,
    Source,
    UrlSource,
)

__all__ = [
    "BackendSpec",
    "Case",
    "CommandSource",
    "CommandSpec",
    "EngineSpec",
    "Entry",
    "FileSource",
    "HubSource",
    "InputSpec",
    "ModuleSpec",
    "OnnxRuntimeSpec",
    "OutputSpec",
    "Parser",
    "Precision",
    "RecipeSource",
    "RegexParser",
    "ServeSpec",
    "Source",
    "Tolerance",
    "UrlSource",
    "Zoo",
    "check_selection",
    "fetch_model",
    "find_case",
    "input_shapes",
    "load_zoo",
    "make_inputs",
    "model_digest",
    "other_backends",
    "parse_input_dim",
    "parse_zoo",
    "select_cases",
]
