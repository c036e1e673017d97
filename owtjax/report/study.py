"""The report of `owtjax run`: the structure's response, its decomposition, and the forecasts."""

import pandas as pd

from owtjax.report.floater import build_floater_sections
from owtjax.report.forecast import build_forecast_sections, describe_forecast_skill
from owtjax.report.ice import build_ice_sections
from owtjax.report.page import ReportSection
from owtjax.report.response import build_response_sections
from owtjax.report.signal import build_component_sections
from owtjax.report.turbine import build_turbine_sections
from owtjax.signal.decomposition import decompose
from owtjax.simulation.case import Case
from owtjax.workflows.run import CaseStudy


def build_study_sections(study: CaseStudy) -> list[ReportSection]:
    """Return every section of the `report.html` of `study`, in reading order."""
    result = study.result
    case = result.case
    if case.floater is None:
        structure_sections = [*build_ice_sections(case, result), *build_turbine_sections(case, result, study.modes)]
    else:
        structure_sections = build_floater_sections(case, result, study.modes)
    return [
        ReportSection("Summary", summarize_study(study)),
        *structure_sections,
        *build_response_sections(result),
        *_build_decomposition_sections(study),
        *build_forecast_sections(study.trained),
        _build_case_section(case),
    ]


def summarize_study(study: CaseStudy) -> list[str]:
    """Return a paragraph on what `study` simulated, and one on the forecast skill for each target."""
    case = study.result.case
    start, stop = case.get_analysis_span()
    structure = "monopile turbine" if case.floater is None else "moored floater"
    return [
        f"A {structure} was simulated for {case.duration:g} s with seed {case.seed}. The forecasters were trained and "
        f"scored on {start:g} to {stop:g} s, each forecast using only samples at or before its origin.",
        *(
            f"{target.name}: {describe_forecast_skill(study.trained, target)}"
            for target in study.trained.layout.target_channels
        ),
    ]


def _build_decomposition_sections(study: CaseStudy) -> list[ReportSection]:
    """Decompose the first forecast target over the analysis span, and return its section; none for method "none"."""
    method = study.decomposition
    if method == "none":
        return []
    target = study.trained.layout.target_channels[0]
    decomposition = decompose(study.span[target.name].to_numpy(), method)
    return build_component_sections(study.span["time"].to_numpy(), decomposition, target.name, target.unit, method)


def _build_case_section(case: Case) -> ReportSection:
    """Return the section that lists the keys of `case` that differ from their defaults."""
    values = _flatten_case(case)
    defaults = _flatten_case(Case.parse({} if case.floater is None else {"floater": {}}))
    overrides = [(key, str(value)) for key, value in values.items() if key not in defaults or defaults[key] != value]
    explanation = "The keys that differ from their defaults. The whole case is in case.toml, beside this page."
    return ReportSection("Case", [explanation, pd.DataFrame(overrides, columns=["key", "value"])])


def _flatten_case(case: Case) -> pd.Series:
    """Return the values of `case`, indexed by dotted key."""
    return pd.json_normalize(case.to_dict()).iloc[0]
