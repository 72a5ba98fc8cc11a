"""The numbers and switches that steer `auto`. They change how fast it is, and never what it claims."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

# An engine's share of its side's work while it bears fruit, and the least that it fades to.
Share = tuple[float, float]


class Tuning(NamedTuple):
    """Work is counted in units of about a nanosecond."""

    # The engines that must not run, by the names that statistics give them.
    switched_off: frozenset[str] = frozenset()

    # Sharing the processor.
    trial_work: float = 1e7  # What any engine may spend before it has to show progress.
    progress: float = 0.97  # The share of the gap that may remain for a prover's work to count as fruitful.
    work_before_threads: float = 2e7  # Shorter solves would only wait for the interpreter's lock.
    most_threads: int = 16  # More would queue for that lock between their slices.
    least_part: float = 0.04  # Of all work, which heuristics always get.
    fresh_part: float = 0.3  # What they get on top while the value is still improving,
    hopeless_part: float = 0.6  # or while no proof is in sight.
    near_doublings: float = 5  # Of the work so far, within which a proof counts as near at the bound's last rate,
    far_doublings: float = 16  # and beyond which it is out of sight.
    nearly_proved: float = 0.2  # Of the fresh part, once a proof is at hand, as that will find the rest.
    patience: float = 3e8  # Work before which the bound's rate says little, as most bounds start slowly.
    stale_value: float = 8  # A value that has stood so many times as long as it took to find is likely the best.

    # Presolve and elimination.
    cheap_work: float = 1e7  # An elimination that costs about what starting the other engines would,
    cheap_passes: float = 8  # plus so many passes over the tables.
    tabulating_work: float = 200  # Per entry of a factor with structure, with room for the elimination itself.
    dearer_work: tuple[float, ...] = (1e9, 5e10)  # Eliminations that wait until the others have spent as much.
    cheap_bits: float = 8  # Buckets that presolve eliminates, as a power of two.
    wide_bits: tuple[float, ...] = (14, 12, 10)  # Those that are tried once ascent has stalled,
    wide_entries: float = 100_000  # in models that are, and stay, smaller than this.
    worth_nogoods: float = 0.3  # The share of entries. A few save little, and shut out the engines for plain tables.
    most_chain_bytes: float = 3e8  # Of linear constraints as tables, in a certified solve. Search on more gets nowhere.
    most_parts: int = 16  # More components are bundled, and split again once they have shrunk.

    # Rounds of ascent, and the search on their dual.
    quick_gain: float = 0.01  # The share of the gap that a sweep must close for ascent to go on, at first
    thorough_gain: float = 0.0015  # and once the model has stopped shrinking.
    worth_shrinking: float = 0.5  # The share of live entries.
    worth_restarting: float = 0.6  # The ratio of gaps, allowing for size, between a new model and the searched one.
    most_links: float = 10  # Per tuple: beyond it, wider elimination slows each node more than it saves nodes.
    searchable: float = 500  # Variables. A search on more seldom ends, so it gives up its share to the rounds.
    most_rounds: int = 50  # Every round's model stays in memory, and reports to the one before it.
    most_empty_rounds: int = 4  # In which no cluster was found.
    ascent_share: float = 2
    search_share: float = 2  # A search shows no progress until it ends, so this does not fade.
    loose_core_share: Share = (4, 0.3)  # It ends soon, or not at all.
    largest_core: float = 0.6  # The share of factors beyond which solving the core saves nothing.

    # Solving again. The effort is the most work that a solve by all engines has taken.
    worth_keeping: float = 0.25  # The share of a proof's work that went into a relaxation.
    relaxing_effort: float = 1  # For a kept relaxation. Building one takes about that, and mending it far less.
    closing_effort: float = 0.25  # For the gap that it leaves. Where that is hard, all engines together do better.
    spare_presolves: float = 10  # Both get this much work on top, as the effort leaves out presolve.
    spare_failures: int = 2  # Solves in which a kept relaxation saved no work, less those in which it did.
    first_sweeps: tuple[int, ...] = (3, 6, 9)  # Ripples alone stall at shifts that prune far less,
    first_momentum: float = 0.8  # so these batches go first,
    settling_sweeps: int = 2  # and then some without momentum.
    ripple_work: float = 0.4  # Per entry, between two roundings: about a third of a sweep.
    ripple_loss: float = 0.02  # The share of the largest loss at which a variable takes part.
    ripple_progress: float = 0.95  # The share of the gap that a ripple may leave for another to follow.
    small_remainder: float = 0.02  # The share of live entries above which the loose core is the quicker way.

    # Heuristics.
    head_start: float = 1e6  # Work for which they wait, as ascent alone proves many models in a few sweeps,
    head_start_passes: float = 10  # plus so much per entry.
    heuristic_share: Share = (1, 0.1)
    leader_favour: float = 5  # The factor on the least share of the one that found the best assignment.
    subproblem_share: Share = (1.5, 0.1)  # They go on improving long after single moves have stalled.
    subproblem_delay: float = 10  # In presolves. They need a dual of their own, and a fair assignment to start from.

    # Quadratic assignment.
    assignment_delay: float = 3e6  # Work in which ascent and search prove the easiest ones.
    assignment_share: Share = (12, 12)  # Where the general search is the quicker, it is quick anyway.
    swap_share: Share = (10, 0.3)  # Swaps find the optimum sooner than any other move.
    swaps_per_cell: int = 5  # The length of one walk.

    # Covering and location.
    covering_root_share: Share = (100, 20)  # This is the dual's bound, reached far sooner.
    long_row: float = 8  # Variables in the mean clause or linear row, from which that bound goes first,
    covering_trial: float = 2e7  # for this much work
    covering_presolves: float = 3  # and that of so many presolves.
    promising_gap: float = 0.1  # Relative to what the bound has closed. Within it,
    promising_discount: float = 0.15  # only this share of the work counts against the trial.
    covering_share: float = 12  # It fades with the cube of what the root's bound closed.
    least_closed: float = 0.1  # Of the way from the ceiling to the best value: a weaker bound is of no use.

    # Labelling problems, such as images.
    labelling_entries: float = 200_000  # Below this the general engines are done about as soon.
    labelling_sharing: float = 32  # Pairs for each table, or looking at the tables would be most of the work.
    longest_round: float = 12  # Rounds of sweeps double up to so many times the work of the bound that ends them.
    first_full_round: int = 8  # Until a round has so many sweeps, they gain more than moves or cores would.
    expansion_work: Share = (0.3, 0.05)  # Relative to that on sweeps, after a gain and after none.
    label_core_work: float = 0.7  # The same for cores.
    label_core_spacing: float = 1.15  # Sizing one up is not free, so the sweeps' work grows so much in between.
    label_core_headroom: float = 5  # A core grows, so its budget must cover its start so many times;
    brisk_headroom: float = 20  # or so many, as long as
    brisk_shrinkage: float = 0.92  # a round leaves no more than this of the gap.
    label_noise: float = 2e-3  # The share of the gap, in its smallest terms, that a first core may leave.
    slow_sweeps: float = 0.03  # The share of the gap that doubling their work must close, or cores take over.
    spent_sweeps: float = 1e-4  # Below this they are not worth going on with even if nothing else fits.

    # The start of a solve.
    tiny_entries: float = 2000  # Below this, presolve would cost more than it saves.
    greedy_passes: int = 2  # Further ones gain little that local search will not.
    pairwise_bits: float = 3  # Eliminating a binary variable with two neighbours leaves a model pairwise.

    # Clause learning. A level is a distinct cost within a table, and each takes a literal and a core of its own.
    most_graded: float = 0.1  # The share of joint factors that a logical model may have as tables of costs.
    few_levels: float = 4  # Unary ones per variable, for cores to go first,
    most_levels: float = 12  # and to run at all.
    most_levels_in_all: float = 20_000  # Unless the model is logical. Cores were of no use on any with more.
    entries_per_level: float = 3  # At least, in a model without zeros.
    alike_share: float = 0.9  # Of states and factors, beyond which presolve has changed too little for a second search.
    presolves_per_start: float = 5  # Presolve, a dual and local search together take about so many presolves to set up.
    cores_trial: float = 3e7  # About the work of loading and starting the other engines,
    cores_extension: float = 2e8  # and more for as long as the cores stay promising.
    favoured_work: float = 3e8  # Cores that have not finished by then are little likelier to than other engines.
    satisfying_delay: float = 3e7  # Within this work the other engines find most first assignments,
    cores_delay: float = 6e7  # and within this they finish most models.
    second_cores_delay: float = 3e8  # Presolve helps cores on some models and hinders them on others, so both get some.
    repairs_delay: float = 1.5e8  # Local search goes first, as its moves take a millionth of the time.
    logical_share: float = 7  # For cores on a logical model,
    cores_share: float = 1.5  # on another with zeros,
    soft_cores_share: float = 0.9  # on one without, where they seldom finish first,
    second_cores_share: float = 0.5  # and in a second search.
    weighting_share: Share = (6, 2)  # On clauses it is the strongest local search.
    repair_share: Share = (2, 0.1)
    satisfying_share: Share = (4, 4)  # It shows no progress until it ends.
    promising_doublings: float = 1.5  # Of the work so far that a proof would take, at the rate of the last;
    stalled_doublings: float = 20  # and what counts for a bound that does not move.
    cores_fading: float = 0.07  # Of the share, per further doubling,
    fading_per_lag: float = 3  # and on top of that where the cores' gap is twice the best one.

    # Spins.
    dense_degree: float = 6.5  # The average degree above which the semidefinite bound earns its time,
    sparse_degree: float = 12  # and below which flows and cycle cuts do.
    least_degree: float = 4.5  # From here a small model gets the semidefinite search as well,
    cuts_head_start: float = 2e8  # once cuts have had this much work.
    most_dense_spins: float = 1000  # One node then takes a tenth of a second.
    most_plain_spins: float = 2500  # Up to here the bound without triangles is affordable.
    plain_delay: float = 150  # That one waits for about its own work, which is so much per pair of spins.
    provable_spins: float = 300  # Beyond, the search seldom ends, and keeps its share only while its bound falls.
    spins_per_thread: float = 1000  # That share one program of cuts. On fewer, each had better take a node of its own.
    cuts_share: Share = (20, 4)  # On a sparse graph, no other engine comes near their bound.
    semidefinite_share: float = 12  # Beside cuts,
    sole_share: float = 40  # and without. The other engines have about 6 between them, and prove few of these models.

    # Dense models with many states.
    most_one_hot_states: float = 1500  # A proof of the bound then takes half a second, and cannot be interrupted.
    one_hot_delay: float = 1e8  # Work for the other engines first,
    one_hot_delay_per_entry: float = 1000  # which is about half that of the trial.
    one_hot_rounds: int = 18  # The trial. Its bound is seldom the best before the tenth round.
    one_hot_share: float = 6  # During the trial,
    one_hot_spare_share: float = 0.2  # and after one that it lost.
    # What the best assignment loses, over what a random one does. Where most tables can have their way, as in frequency
    # assignment, the bound on one-hot vectors is no better than the ceiling.
    least_frustration: float = 0.35

    # Packings.
    most_packed: float = 6e6  # States in clashes, at the most that the factors' sizes allow.
    most_searched: float = 4000  # Items, for a matrix of all pairs.
    least_rivals: float = 0.005  # The share of all pairs of items, below which colours bound nothing,
    most_rivals: float = 0.3  # and above which a search ends before an LP does.
    dense_packing: float = 0.04  # Binary models with this share of all pairs in a factor start at once.
    sparse_packing_delay: float = 4e7  # Of the rest, most end within this work.
    parts_per_thread: int = 4  # So that threads end together.
    least_packing_trial: float = 1e7  # Work for the search on bit sets alone, which often spares loading the others;
    most_packing_trial: float = 1e8  # if it is projected to be short.
    short_search: float = 2e10  # Projected work up to which it gets its full share.
    bit_set_share: Share = (20, 0.02)
    bit_set_fading: float = 1 / 3  # Projections run high, so the share falls only with this power of them.
    clique_delay: float = 3e6  # Work within which the easiest packings end without the LP solver.
    clique_root_share: Share = (20, 3)  # Beside the bit sets, which have 20.
    clique_share: float = 3  # Of their tree, for each gap's worth that they closed at the root,
    most_clique_share: float = 40  # up to this.
    packing_tabu_share: Share = (4, 0.5)  # Its moves are many times as fast as those of the general heuristics.

    def allows(self, engine: str) -> bool:
        return engine not in self.switched_off


_CURRENT = ContextVar("tuning", default=Tuning())  # noqa: B039
current_tuning = _CURRENT.get


@contextmanager
def tuned(**changes: Any) -> Iterator[None]:
    """Solves that this thread starts within the block take these numbers. For tests and benchmarks."""
    token = _CURRENT.set(_CURRENT.get()._replace(**changes))
    try:
        yield
    finally:
        _CURRENT.reset(token)
