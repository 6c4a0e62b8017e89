"""From files or arrays to a sample, for the user's own models."""

from typing import Any

from .._utils.options import Options
from ..datasets.branch_inputs import NamedExpressions
from ..datasets.inputs import KINEMATICS, InputRequirements
from ..datasets.sample import Sample
from ..datasets.source import Source
from ..observables import Features
from .keywords import expand_keywords
from .source_keywords import SOURCE_KEYWORDS


class _InputOptions(Options):
    particles: bool
    jet_inputs: NamedExpressions
    particle_inputs: NamedExpressions


def load_source_sample(
    source: Source, *, features: Any = "jrm", particles: bool = True, jet_inputs: Any = (), particle_inputs: Any = ()
) -> Sample:
    """Compute the inputs, labels and weights of jets as `train` does, without training.

    Args:
        source: The jets.
        features: The observables: `Features`, their names, or "none".
        particles: Whether to include the particles: pT fraction, Δη, Δφ, and the charge and PDG id if there are any.
        jet_inputs: Expressions of per-jet branches, as for `train`.
        particle_inputs: Expressions of per-particle branches, as for `train`.

    Returns:
        The sample, which has `split`, `to_pandas` and `to_dataset`. Without labels, it has no classes.

    Raises:
        JetsymError: If an option or an input is invalid.

    Examples:
        >>> sample = jetsym.load_sample(
        ...     "examples/data/quark_gluon_test.root", label="label", radius=0.4, features="n_particles", progress=False
        ... )
        >>> list(sample.to_pandas().columns)
        ['n_particles', 'label', 'class_name', 'weight', 'pt', 'mass', 'event']
    """
    options = _InputOptions(particles=particles, jet_inputs=jet_inputs, particle_inputs=particle_inputs)
    if not isinstance(features, Features):
        features = Features(features) if features and features != "none" else None
    requirements = InputRequirements(
        features=features.names if features else (),
        particles=(*KINEMATICS, "charge", "pdg_id") if options.particles else (),
        jet_inputs=options.jet_inputs,
        particle_inputs=options.particle_inputs,
    )
    return source.sample(requirements, features, labelled=False)


load_sample = expand_keywords(load_source_sample, "load_sample", source=SOURCE_KEYWORDS)
