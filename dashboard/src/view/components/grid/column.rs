//! The matrix's runtime columns.

use std::collections::BTreeSet;

use congruence_schema::{Backend, Group, Outcome, Variant, grouped_by};
use leptos::prelude::*;

/// What the cells of one column share. The variants are apart, or a `native` kernel's amber would hide
/// `strict`. So are claims, which must neither hide what was measured here nor pass for it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Lane {
    pub backend: Backend,
    /// Whether its cells say that the backend did not run.
    absence: bool,
    pub claimed: bool,
    /// A built-in kernel's variant. Users' kernels come after those.
    kind: Result<Variant, ()>,
}

impl Lane {
    /// Nothing for a migration cell.
    pub(super) fn of(group: &Group) -> Option<Self> {
        let (absence, claimed) = (group.kind.is_absence, group.is_claimed());
        let kind = group.kind.variant.filter(|_| !absence).ok_or(());
        Some(Self { backend: group.kind.backend?, absence, claimed, kind })
    }
}

pub(super) struct Column<'a> {
    pub lane: Lane,
    devices: BTreeSet<&'a str>,
    any_run: bool,
    any_hardware: bool,
}

impl<'a> Column<'a> {
    /// In a fleet most backends are absent from some host. That has a column only where no host ran
    /// the backend, or where it was lost or would not start.
    pub(super) fn all(by_host: &'a [Group]) -> Vec<Self> {
        let lanes = grouped_by(&Vec::from_iter(by_host), Lane::of);
        let ran: BTreeSet<Backend> =
            lanes.keys().filter(|it| !it.absence && !it.claimed).map(|it| it.backend).collect();
        let column = |(lane, cells): (Lane, Vec<&'a Group>)| {
            let matters =
                |it: &&Group| it.state.outcome != Outcome::Skipped || it.state.is_broken();
            if lane.absence && ran.contains(&lane.backend) && !cells.iter().any(matters) {
                return None;
            }
            let run = cells.iter().filter(|it| {
                !lane.absence && (!lane.claimed || it.state.outcome != Outcome::Skipped)
            });
            Some(Self {
                lane,
                devices: run.clone().filter_map(|it| it.place.device.as_deref()).collect(),
                any_run: run.clone().next().is_some(),
                any_hardware: run.clone().any(|it| !it.kind.software_device),
            })
        };
        lanes.into_iter().filter_map(column).collect()
    }

    pub(super) fn is_absent(&self) -> bool {
        !self.any_run
    }

    pub(super) fn heading(&self) -> AnyView {
        let Lane { absence, claimed, kind, .. } = self.lane;
        let (name, meaning) = match kind {
            _ if absence => ("absent", "It did not run on some host."),
            Ok(variant) => (variant.as_str(), variant.meaning()),
            Err(()) if claimed => ("", "Imported from a status file, and not measured here."),
            Err(()) => ("own", "Your own kernels, and saved checks."),
        };
        let claimed = claimed.then(|| view! { <i>"claimed"</i>" " });
        view! { <th scope="col" title=meaning class=self.is_absent().then_some("absent")>{claimed}{name}</th> }.into_any()
    }
}

/// Over all the columns of one backend.
pub(super) fn backend_heading(columns: &[Column]) -> AnyView {
    let is_absent = columns.iter().all(Column::is_absent);
    let devices: BTreeSet<&str> =
        columns.iter().flat_map(|it| it.devices.iter().copied()).collect();
    let devices = Vec::from_iter(devices);
    let device = match devices[..] {
        [] if is_absent => String::new(),
        [] => "device not named".to_owned(),
        [one] => one.to_owned(),
        ref many => format!("{} devices", many.len()),
    };
    let software =
        all_software(columns).then(|| view! { " "<i title="Emulated on the CPU">"software"</i> });
    view! {
        <th scope="col" colspan=columns.len() class=is_absent.then_some("absent")>
            {columns[0].lane.backend.meaning()}{software}<small title=devices.join("\n")>{device}</small>
        </th>
    }
    .into_any()
}

/// Then the backend's heading says so once, and its tiles need no word for it.
pub(super) fn all_software(columns: &[Column]) -> bool {
    columns.iter().all(|it| !it.any_hardware) && !columns.iter().all(Column::is_absent)
}
