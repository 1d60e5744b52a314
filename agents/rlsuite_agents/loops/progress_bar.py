"""The bar of `progress_bar=True`. SB3's own shows nothing in a notebook without ipywidgets."""

import warnings

from rlsuite_agents.loops.pacing import PacedCallback


class ProgressBar(PacedCallback):
    """Counts episodes where `learn` was asked for episodes, and otherwise steps."""

    fuses = True

    def _on_training_start(self) -> None:
        with warnings.catch_warnings(action="ignore"):  # that it falls back on a bar of text
            from tqdm.auto import tqdm

        episodes = self.locals.get("episodes_planned")
        self.counter = "num_timesteps" if episodes is None else "num_episodes"
        self.first = getattr(self.model, self.counter)
        last = self.locals["total_timesteps"] if episodes is None else episodes
        self.bar = tqdm(total=last - self.first, unit=" steps" if episodes is None else " episodes")

    def _on_step(self) -> bool:
        self.bar.update(getattr(self.model, self.counter) - self.first - self.bar.n)
        return True

    def _on_training_end(self) -> None:
        self._on_step()
        self.bar.close()
