"""Apply the user's settings to the models and recipes of a study."""

from collections.abc import Iterable
from typing import Any

from ..errors import make_unknown_name_error
from ..training import Architecture, Recipe, get_architectures


class Overrides:
    """The user's settings. `epochs` applies to every model that has that setting, and `cnn.epochs` only to `cnn`."""

    def __init__(self, settings: dict[str, Any], model_names: Iterable[str], **stage_fields: Iterable[str]) -> None:
        """Validate the names in `settings`.

        `stage_fields` maps each additional stage of the study, such as `moco`, to its fields. Those are valid only
        with the stage's prefix.
        """
        self.settings = {name.replace("_", "-"): value for name, value in settings.items() if value is not None}
        model_fields = {name: {*get_architectures()[name].model_fields, *Recipe.model_fields} for name in model_names}
        valid_names = {field for fields in model_fields.values() for field in fields}
        valid_names |= {
            f"{prefix}.{field}" for prefix, fields in (model_fields | stage_fields).items() for field in fields
        }
        valid_names = {name.replace("_", "-") for name in valid_names}
        for name in self.settings.keys() - valid_names:
            raise make_unknown_name_error("setting", name, sorted(valid_names))

    def get_values(self, prefix: str, fields: Iterable[str], *, require_prefix: bool = False) -> dict[str, Any]:
        """Return the values that are set for `fields`. `<prefix>.<field>` takes precedence over `<field>`."""
        qualifiers = (f"{prefix}.",) if require_prefix else ("", f"{prefix}.")
        names = [(field, qualifier + field.replace("_", "-")) for qualifier in qualifiers for field in fields]
        return {field: self.settings[name] for field, name in names if name in self.settings}

    def create_model(self, name: str, **fixed_settings: Any) -> Architecture:
        """Create the architecture `name`. `fixed_settings` define the table row, so the user cannot override them."""
        architecture_class = get_architectures()[name]
        return architecture_class.from_values(self.get_values(name, architecture_class.model_fields) | fixed_settings)

    def create_recipe(self, model: Architecture, **defaults: Any) -> Recipe:
        """Return the default recipe of `model`, updated with `defaults` and then with the user's settings."""
        return model.get_default_recipe().but(**defaults | self.get_values(model.name, Recipe.model_fields))
