"""Oh's Tables 1 and 2, from four models with LI and HI alone and tiles of one LI pixel."""

from cohorts import CAVEATS, Cohorts

import napari_finegrain as fg


def main() -> None:
    cohorts = Cohorts(__doc__)
    models = [cohorts.model("two-modes", seed) for seed in range(4)]
    settings = fg.Settings(budget="20%", tile_um=models[0].li.pixel_um)
    metrics = fg.evaluate(models, cohorts.table("default", "test"), cohorts.results / "papers", settings)

    def cells(row: dict, *names: str) -> str:
        spreads = (f" ± {row[f'{name}_sd']:.1f}" if f"{name}_sd" in row else "" for name in names)
        return " | ".join(f"{row[name]:.1f}{spread}" for name, spread in zip(names, spreads, strict=True))

    print(f"{CAVEATS}\n\nTable 1: F1, ECE and P(a,c); the same by Oh's protocol; and their means over costs")
    for name, row in {"LI": metrics["li"], "HI": metrics["hi"], **metrics["policies"]}.items():
        rows = row, row["full_context"], row.get("mean_over_costs", row)
        print(f"| {name} | " + " | ".join(cells(each, "f1", "ece", "pac") for each in rows) + " |")
    print("\nTable 2: Kendall's τ, AUCC, blind F1, and the mean F1, ECE and P(a,c)")
    for name, row in metrics["variants"].items():
        print(f"| {name} | {cells(row, 'kendall', 'aucc', 'blind_f1', 'f1', 'ece', 'pac')} |")


if __name__ == "__main__":
    main()
