//! Timing a kernel beside a baseline, once its verdict is in.

use std::hint::black_box;
use std::time::{Duration, Instant};

use congruence_numerics::Call;
use congruence_runners::{Kernel, Spent};
use congruence_schema::{RuntimeCell, Samples, Timing, Variant};

use super::oracle::OracleRunner;
use crate::devices::DeviceRunner;
use crate::kernels::{Implementation, LoadedKernel};

/// The pairs that are run and not kept.
const WARM_UP: usize = 2;

/// The most pairs that are kept.
const PAIRS: usize = 15;

/// After so long a case stops at the next odd number of pairs, if that is enough for an interval.
const PATIENCE: Duration = Duration::from_secs(1);

/// How often the baseline is run again.
const RECHECKS: usize = 5;

#[derive(Clone, Copy)]
enum Side {
    Kernel,
    Baseline,
}

/// Gives a cell its timing, or a note on why it has none. Nothing else of it changes.
pub(crate) fn time(
    cell: &mut RuntimeCell,
    runner: &mut DeviceRunner,
    kernel: &LoadedKernel,
    mut oracle_runner: Option<&mut OracleRunner>,
    call: &Call,
) {
    let native = Kernel::of(call.op(), runner.backend, Variant::Native).map(Implementation::from);
    let twin = match (&oracle_runner, kernel.implementation.variant) {
        // Its time is in its `strict` twin's cell.
        (None, Some(Variant::Native)) => return,
        (None, Some(Variant::Strict)) => native.as_ref().map(Implementation::load),
        _ => None,
    };
    // The time of a kernel that did not finish, or left its memory, would mean nothing.
    let strayed = cell.verdict.tripped().is_some_and(|guard| guard.watches_memory());
    if cell.verdict.total_floats.is_none() || strayed {
        return;
    }
    let against = twin.as_ref().map_or(&cell.oracle, |twin| &twin.implementation.name).clone();
    let timing = measured(against, |side| match (side, &twin, &mut oracle_runner) {
        (Side::Kernel, ..) => runner.time(kernel, call),
        (_, Some(twin), _) => runner.time(twin, call),
        (_, _, Some(oracle_runner)) => oracle_runner.time(call),
        _ => {
            let began = Instant::now();
            black_box(call.reference());
            Ok(Spent::on_host(began.elapsed()))
        }
    });
    match timing {
        Ok(timing) => cell.verdict.timing = Some(Box::new(timing)),
        Err(why) => cell.verdict.notes.push(format!("It was not timed. {why}")),
    }
}

fn measured(
    against: String,
    mut run: impl FnMut(Side) -> Result<Spent, String>,
) -> Result<Timing, String> {
    let (mut runs, began) = ([Vec::new(), Vec::new()], Instant::now());
    for pair in 0..WARM_UP + PAIRS {
        let kept = pair.saturating_sub(WARM_UP);
        if kept >= Timing::FEWEST_PAIRS && kept % 2 == 1 && began.elapsed() > PATIENCE {
            break;
        }
        // Whichever goes second finds the caches warm, so they take turns.
        let mut order = [Side::Kernel, Side::Baseline];
        order.rotate_left(pair % 2);
        for side in order {
            runs[side as usize].push(run(side)?);
        }
    }
    let recheck = (0..RECHECKS).map(|_| run(Side::Baseline).map(|spent| spent.kernel_ns));
    let recheck = recheck.collect::<Result<_, _>>()?;
    let [kernel, baseline] = runs.map(|runs| samples(&runs[WARM_UP..]));
    let timing = kernel.zip(baseline).and_then(|it| Timing::new(against, it.0, it.1, recheck));
    timing.ok_or_else(|| "Its runs are too short for the clock.".to_owned())
}

/// Unless they were timed by different clocks.
fn samples(runs: &[Spent]) -> Option<Samples> {
    let last = runs.last().filter(|last| runs.iter().all(|run| run.clock == last.clock))?;
    let times: Vec<_> = runs.iter().map(|run| (run.kernel_ns, run.transfer_ns)).collect();
    Some(Samples::new(last.clock, &times, last.compile_ns))
}

#[cfg(test)]
mod tests {
    use congruence_schema::Pace;

    use super::*;

    /// Each run of a side takes what a function of the number of runs so far gives.
    fn timed(time: impl Fn(Side, u64) -> u64) -> Timing {
        let mut count = 0;
        let run = |side| {
            count += 1;
            Ok(Spent::on_host(Duration::from_nanos(time(side, count))))
        };
        measured("it".to_owned(), run).unwrap()
    }

    #[test]
    fn a_slow_start_is_left_out_and_a_loss_is_kept() {
        let timing =
            timed(|side, count| if count <= 4 { 9_999 } else { [300, 100][side as usize] });
        assert_eq!((timing.kernel.samples_ns, timing.ratio.0), (vec![300; 15], 3.0));
        assert_eq!((timing.drift.0, timing.pace), (1.0, Pace::Slower));
    }

    #[test]
    fn a_machine_that_slows_down_favours_neither_side_and_shows_as_drift() {
        let timing = timed(|_, count| 1_000 + 50 * count);
        assert!(timing.ratio_low.0 < 1.0 && timing.ratio_high.0 > 1.0, "{timing:?}");
        assert!(timing.drift.0 > 1.3 && timing.pace == Pace::WithinNoise, "{timing:?}");
    }
}
