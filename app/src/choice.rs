//! The flags that choose current cells.

use congruence_collector::Choice;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Which cells (all filters must hold; each may be repeated)")]
pub struct ChoiceArgs {
    /// The id of a cell, or its first digits. It stands for every cell of its key
    #[arg(value_name = "CELL")]
    cells: Vec<String>,
    /// Those of this kernel
    #[arg(long, value_name = "NAME")]
    kernel: Vec<String>,
    /// Those of this collector
    #[arg(long, value_name = "NAME")]
    collector: Vec<String>,
    /// Those of this device, by its whole model name
    #[arg(long, value_name = "MODEL")]
    device: Vec<String>,
    /// Those of this op
    #[arg(long, value_delimiter = ',')]
    op: Vec<String>,
    /// Those of this backend
    #[arg(long, value_delimiter = ',')]
    backend: Vec<String>,
    /// Those of this variant
    #[arg(long, value_delimiter = ',')]
    variant: Vec<String>,
    /// Those of this element type
    #[arg(long, value_delimiter = ',')]
    dtype: Vec<String>,
    /// Those of this suite
    #[arg(long, value_delimiter = ',')]
    suite: Vec<String>,
    /// Those of this axis: runtime or migration
    #[arg(long, value_delimiter = ',')]
    axis: Vec<String>,
    /// Those with this status, such as FAIL
    #[arg(long, value_delimiter = ',')]
    status: Vec<String>,
    /// Those whose first cause is this
    #[arg(long, value_delimiter = ',')]
    cause: Vec<String>,
    /// Those with this outcome: identical, close, inconclusive, failed, error or skipped
    #[arg(long, value_delimiter = ',')]
    outcome: Vec<String>,
    /// Those that were held against this oracle
    #[arg(long, value_name = "NAME")]
    oracle: Vec<String>,
    /// Those that were imported, or with `false` those that were measured
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    claimed: Vec<String>,
}

impl From<ChoiceArgs> for Choice {
    fn from(args: ChoiceArgs) -> Self {
        let fields = [
            ("kernel", args.kernel),
            ("collector", args.collector),
            ("device", args.device),
            ("op", args.op),
            ("backend", args.backend),
            ("variant", args.variant),
            ("dtype", args.dtype),
            ("suite", args.suite),
            ("axis", args.axis),
            ("status", args.status),
            ("cause", args.cause),
            ("outcome", args.outcome),
            ("oracle", args.oracle),
            ("claimed", args.claimed),
        ];
        let each = |(field, values): (_, Vec<_>)| values.into_iter().map(move |it| (field, it));
        Self { cells: args.cells, filters: fields.into_iter().flat_map(each).collect() }
    }
}
