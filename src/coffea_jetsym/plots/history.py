"""The learning curves that are written while a network trains."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

_PANELS = {
    "Loss": {"training_loss": "training", "loss": "validation"},
    "Validation metric": {"auc": "AUC", "accuracy": "accuracy"},
}


def plot_history(history: Sequence[Mapping[str, float]]) -> Figure:
    """Plot the losses and the validation metrics against the epoch."""
    figure = Figure((9, 3.4), dpi=110, layout="constrained")
    epochs = [row["epoch"] for row in history]
    for axes, (title, labels) in zip(figure.subplots(1, len(_PANELS)), _PANELS.items(), strict=True):
        for name, label in labels.items():
            axes.plot(epochs, [row[name] for row in history], ".-", label=label)
        axes.set(xlabel="Epoch", ylabel=title)
        axes.locator_params("x", integer=True)
        axes.grid(alpha=0.3)
        axes.legend(frameon=False)
    return figure
