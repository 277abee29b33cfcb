"""All that the user chooses after analysis."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ..core.errors import FinegrainError, complaints
from ..scan.instrument import MINUTES, Instrument, quantity
from ..scan.stage import Landmark
from ..uncertainty.thresholds import Thresholds, UeRule

if TYPE_CHECKING:
    from ..analysis.maps import Analysis

Policy = Literal["gain", "uar", "max-au", "random"]

DEFAULT_TILE_PIXELS = 3  # for the papers' policies
MOST_ROUNDS = 5

_NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Budget(BaseModel):
    """A share of a full HI scan, or minutes on an instrument. It can be given as text: `"2%"`, `"15min"`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    amount: _NotNegative
    unit: Literal["%", "min"]

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        try:
            if not str(value).strip().endswith("%"):
                return {"amount": quantity(value, MINUTES), "unit": "min"}
            percent = quantity(value, {"%": 1})
        except ValueError:
            raise ValueError(f"{value!r} must be a number with its unit, such as 2% or 15min") from None
        if percent > 100:
            raise ValueError(f"{value!r} is more than a full HI scan, which is 100%")
        return {"amount": percent, "unit": "%"}

    def __str__(self) -> str:
        unit = "%" if self.unit == "%" else " min"
        return f"{self.amount:.4g}{unit}"


class Settings(BaseModel):
    """All that the user chooses after analysis. It is frozen: `changed` gives a new one.

    Parameters
    ----------
    tau_eu, tau_au, tau_drue : float, optional
        The thresholds: a distance, an entropy from 0 to 1, and a DRUE score. None is the model's own.
    ue_rule : {"eu", "drue", "either"}
        Which score makes tissue unfamiliar.
    accept_flagged : bool
        Use the tissue that raised the alarm like any other, once you have found the scan sound.
    policy : {"gain", "uar", "max-au", "random"}
    budget : str
        A share of a full HI scan, as "2%", or with an `instrument` its time, as "15min".
    tile_um : float, optional
        A tile's side in µm, rounded to whole LI pixels. If not given, `gain` plans a few large regions.
    rounds : int
        Over how many rounds the one budget is spent. Each is planned from what the last brought back.
    class_weights : dict of str to float
        How many times a mistake about a class counts.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> settings = fg.Settings(budget="5%", tau_au=0.3)
    >>> str(settings.changed(policy="uar").budget)
    '5%'
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    tau_eu: _NotNegative | None = None
    tau_au: Annotated[float, Field(ge=0, le=1)] | None = None
    tau_drue: _NotNegative | None = None
    ue_rule: UeRule = "eu"
    accept_flagged: bool = False
    policy: Policy = "gain"
    budget: Budget = Budget(amount=2, unit="%")
    tile_um: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    class_weights: dict[str, _NotNegative] = {}
    modes: tuple[str, ...] | None = None  # the only modes that `gain` may use
    uniform: str | None = None  # scan all tissue in this mode, in place of the policy
    instrument: Instrument | None = None
    reference_band: bool | None = None  # add an LI band to check re-scans by; None is yes with an instrument
    landmarks: tuple[Landmark, ...] = ()
    seed: Annotated[int, Field(ge=0)] = 0
    rounds: Annotated[int, Field(ge=1, le=MOST_ROUNDS)] = 1
    spot_checks: Annotated[int, Field(ge=0)] = 0  # small scans of tissue that the survey is sure of
    # Sharing a budget sets these two: a core's limit by the end of each early round, and whether the
    # instrument's set-up is shared.
    round_budgets: tuple[Budget, ...] = ()
    shares_setup: bool = False

    def __init__(self, **choices: Any) -> None:
        try:
            super().__init__(**choices)
        except ValidationError as error:
            raise FinegrainError(f"The settings cannot be used. {complaints(error)}") from error

    @model_validator(mode="after")
    def _minutes_need_an_instrument(self) -> Self:
        if self.budget.unit == "min" and self.instrument is None:
            raise ValueError("a budget in minutes needs an instrument profile (--instrument)")
        return self

    @property
    def is_steered(self) -> bool:
        """Return whether the user has said how to make the plan. If not, the best one known is made."""
        names = {"tau_eu", "tau_au", "tau_drue", "tile_um"} - self.idle_thresholds
        return self.policy != "gain" or any(getattr(self, name) is not None for name in names)

    @property
    def idle_thresholds(self) -> set[str]:
        """Return the thresholds that the rule for unfamiliar tissue does not use."""
        return {"eu": {"tau_drue"}, "drue": {"tau_eu"}, "either": set[str]()}[self.ue_rule]

    def changes_in(self, other: Settings) -> dict[str, Any]:
        return {name: value for name, value in other if value != getattr(self, name)}

    def changed(self, **changes: Any) -> Settings:
        has_new_budget = changes.get("budget", self.budget) != self.budget
        has_new_rounds = changes.get("rounds", self.rounds) != self.rounds
        if has_new_budget or has_new_rounds:
            changes = {"round_budgets": (), **changes}
        return Settings(**(dict(self) | changes))


def thresholds_for(analysis: Analysis, settings: Settings) -> Thresholds:
    card = analysis.model.card
    survey_mode = card.modes[analysis.survey.start]
    return Thresholds(
        survey_mode.tau_eu if settings.tau_eu is None else settings.tau_eu,
        survey_mode.survey_tau_au if settings.tau_au is None else settings.tau_au,
        card.tau_drue if settings.tau_drue is None else settings.tau_drue,
        settings.ue_rule,
        settings.accept_flagged,
    )


def without_what_was_set_for_a_model(settings: Settings, instead: Settings | None = None) -> Settings:
    """Reset the thresholds, classes and modes, which mean something else under another model."""
    names = ("tau_eu", "tau_au", "tau_drue", "accept_flagged", "class_weights", "modes", "uniform")
    instead = instead or Settings()
    return settings.changed(**{name: getattr(instead, name) for name in names})
