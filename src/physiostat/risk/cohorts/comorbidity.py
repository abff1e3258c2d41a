"""Conditions from ICD codes, and Charlson's index (1987 weights; codes of Quan et al. 2005)."""

import polars as pl

# Each entry: what an ICD-9-CM code starts with, and what an ICD-10 code starts with.
_Codes = tuple[str, str]
_FLAGS: dict[str, _Codes] = {
    "hypertension": ("40[1-5]", "I1[0-35]"),
    "diabetes": ("250", "E1[0-4]"),
    "covid19": ("$", "U071"),
}
# By organ, each grade's weight. Only the worst grade counts.
_CHARLSON: dict[str, dict[int, _Codes]] = {
    "myocardial infarction": {1: ("41[02]", "I2[12]|I252")},
    "heart failure": {
        1: (
            "428|39891|402[019]1|404[019][13]|425[4-9]",
            "I43|I50|I099|I110|I13[02]|I255|I42[05-9]|P290",
        )
    },
    "peripheral vessels": {
        1: (
            "44[01]|0930|4373|443[1-9]|4471|557[19]|V434",
            "I7[01]|I73[189]|I771|I79[02]|K55[189]|Z95[89]",
        )
    },
    "cerebral vessels": {1: ("43[0-8]|36234", "G4[56]|I6|H340")},
    "dementia": {1: ("290|2941|3312", "F0[0-3]|F051|G30|G311")},
    "lungs": {1: ("49|50[0-5]|416[89]|5064|508[18]", "J4[0-7]|J6[0-7]|I27[89]|J684|J70[13]")},
    "rheumatic": {1: ("725|4465|710[0-4]|714[0-28]", "M0[56]|M3[2-4]|M315|M35[13]|M360")},
    "peptic ulcer": {1: ("53[1-4]", "K2[5-8]")},
    "liver": {
        1: (
            "57[01]|070([69]|[23][23]|[45]4)|573[3489]|V427",
            "B18|K7[34]|K70[0-39]|K71[3-57]|K76[02-489]|Z944",
        ),
        3: ("456[0-2]|572[2-8]", "I85[09]|I864|I982|K704|K711|K72[19]|K76[5-7]"),
    },
    "diabetes": {1: ("250[0-389]", "E1[0-4][01689]"), 2: ("250[4-7]", "E1[0-4][2-57]")},
    "paralysis": {2: ("34[23]|3341|344[0-69]", "G8[12]|G041|G114|G80[12]|G83[0-49]")},
    "kidneys": {
        2: (
            "58[256]|583[0-7]|5880|403[019]1|404[019][23]|V420|V451|V56",
            "N1[89]|I120|I131|N0[35][2-7]|N250|Z49[0-2]|Z940|Z992",
        )
    },
    "cancer": {
        2: (
            "1[4-68]|17[0-24-9]|19[0-5]|20[0-8]|2386",
            "C([016]|2[0-6]|3[0-47-9]|4[0135-9]|5[0-8]|7[0-6]|8[1-58]|9[0-7])",
        ),
        6: ("19[6-9]", "C7[7-9]|C80"),
    },
    "AIDS": {6: ("04[2-4]", "B2[0-24]")},
}


def _has(codes: _Codes) -> pl.Expr:
    return pl.col("code").str.contains(f"^(9:({codes[0]})|10:({codes[1]}))").any().cast(pl.Int64)


def conditions(diagnoses: pl.DataFrame) -> pl.DataFrame:
    """For each admission: three flags, and Charlson's index without points for age."""
    bare = pl.col("code").str.to_uppercase().str.replace_all(".", "", literal=True)
    tagged = diagnoses.with_columns(code=pl.format("{}:{}", pl.col("icd_version").cast(int), bare))
    worst = (
        pl.max_horizontal(weight * _has(codes) for weight, codes in grades.items())
        for grades in _CHARLSON.values()
    )
    flags = {name: _has(codes) for name, codes in _FLAGS.items()}
    return tagged.group_by("admission").agg(**flags, charlson=pl.sum_horizontal(worst))
