// Compiled once for each instruction set, which BETAHAT_ISA names.
#include "kernels/bounds.h"
#include "kernels/codes.h"
#include "kernels/exact_dots.h"
#include "kernels/extended.h"
#include "kernels/groups.h"
#include "kernels/levels.h"
#include "kernels/loading.h"
#include "kernels/outcomes.h"
#include "kernels/products.h"
#include "kernels/sums.h"
#include "kernels/times.h"
#include "kernels/window_lanes.h"

#define BETAHAT_TEXT(isa) #isa
#define BETAHAT_NAME(isa) BETAHAT_TEXT(isa)
#define BETAHAT_JOIN(isa) kernels_##isa
#define BETAHAT_TABLE(isa) BETAHAT_JOIN(isa)

namespace betahat {

extern const Kernels BETAHAT_TABLE(BETAHAT_ISA){
    .name = BETAHAT_NAME(BETAHAT_ISA),
    .lanes = kLanes,
    .load = load,
    .load_block = load_block,
    .fill = fill,
    .load_codes = load_codes,
    .offsets = offsets,
    .check_codes = check_codes,
    .new_pairs = new_pairs,
    .mask_codes = mask_codes,
    .scale_rows = scale_rows,
    .scale_finite_rows = scale_finite_rows,
    .to_rows = to_rows,
    .subtract_levels = subtract_levels,
    .zero_rows = zero_rows,
    .mark_rows = mark_rows,
    .combine = combine,
    .quadratic = quadratic,
    .add_moments = add_moments,
    .dot = dot,
    .sift = sift,
    .clip = clip,
    .place_times = place_times,
    .least_step = least_step,
    .match_times = match_times,
    .gram = gram,
    .gemm = gemm,
    .find_runs = find_runs,
    .number_runs = number_runs,
    .sum_by_level = sum_by_level,
    .tabulate = tabulate,
    .add_lookups = add_lookups,
    .scatter = scatter,
    .gather = gather,
    .moving_sums = moving_sums,
    .group_pass = group_pass,
    .window_sums = window_sums,
    .add_window_row = add_window_row,
    .add_arrays = add_arrays,
    .solve_windows = solve_windows,
    .fit_lanes = fit_lanes,
    .outcome_sums = outcome_sums,
    .combine_exactly = combine_exactly,
    .add_products = add_products,
    .exact_dot = exact_dot,
    .exact_dots = exact_dots,
};

}  // namespace betahat
