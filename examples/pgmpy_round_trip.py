"""Move a network to pgmpy and back, and get the same answer at every stop."""

from pgmpy.inference import VariableElimination

import bayesnet_mlc as bm

NO_YES = ["no", "yes"]

# A table has an axis for each parent, and the child's axis last.
network = bm.Network(
    [
        bm.TableCPD("rain", NO_YES, [], [0.8, 0.2]),
        bm.TableCPD("sprinkler", NO_YES, ["rain"], [[0.6, 0.4], [0.99, 0.01]]),
        bm.TableCPD(
            "wet",
            NO_YES,
            ["rain", "sprinkler"],
            [[[1.0, 0.0], [0.1, 0.9]], [[0.2, 0.8], [0.01, 0.99]]],
        ),
    ]
)
evidence = {"wet": "yes"}


def chance_of_rain(network):
    return bm.query(network, ["rain"], evidence).marginals()["rain", "yes"].item()


theirs = bm.to_pgmpy(network)
factor = VariableElimination(theirs).query(["rain"], evidence, show_progress=False)

print("P(rain | wet grass)")
print(f"here:       {chance_of_rain(network):.6f}")
print(f"in pgmpy:   {factor.get_value(rain='yes'):.6f}")
print(f"back again: {chance_of_rain(bm.from_pgmpy(theirs)):.6f}")
