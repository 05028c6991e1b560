//! A progress bar, or a line now and then where stderr is no terminal.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::time::Duration;

use congruence_collector::{Progress, SweepProgress};
use congruence_schema::grouped;
use indicatif::{ProgressBar, ProgressStyle};

use crate::{output, terminal};

#[derive(Default)]
pub struct Meter {
    bar: RefCell<Option<ProgressBar>>,
    /// The last part that a line was printed for.
    part: Cell<Option<u64>>,
}

impl Meter {
    pub fn show(&self, Progress { done, planned }: Progress) {
        let subject = done.last().map(|last| last.cell.finding.subject()).unwrap_or_default();
        let template = "Collecting {bar:30} {pos}/{len} {wide_msg}";
        if self.draw(template, (done.len() as u64, planned), subject, 4) {
            output::note(format_args!("Collecting {}/{planned}", done.len()));
        }
    }

    /// Shows the inputs of any sweeps, for as long as it is polled.
    pub async fn follow(&self, sweeps: Option<&SweepProgress>) -> Infallible {
        let Some(sweeps) = sweeps else { return std::future::pending().await };
        loop {
            let (done, planned) = sweeps.inputs();
            let count = format!("{} of {} inputs", grouped(done), grouped(planned));
            let template = "Sweeping {bar:30} {msg}, {eta} left";
            if self.draw(template, (done, planned), count.clone(), 20) {
                output::note(format_args!("Sweeping {count}"));
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    /// Takes the bar off the screen, until there is more progress.
    pub fn clear(&self) {
        self.part.take();
        self.bar.take().inspect(ProgressBar::finish_and_clear);
    }

    /// Returns whether a line is due in the bar's place: one for each of so many parts.
    fn draw(&self, template: &str, progress: (u64, u64), message: String, parts: u64) -> bool {
        let (done, planned) = progress;
        let mut bar = self.bar.borrow_mut();
        let bar = bar.get_or_insert_with(|| {
            let style =
                ProgressStyle::with_template(template).expect("the template is well formed");
            ProgressBar::new(planned).with_style(style)
        });
        bar.set_position(done);
        bar.set_message(terminal::printable(&message).replace(['\n', '\t'], " "));
        let reached = (parts * done).checked_div(planned);
        bar.is_hidden() && self.part.replace(reached) != reached
    }
}
