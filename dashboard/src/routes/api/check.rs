//! `POST /api/v1/check`: a comparison under the server's signature.

use std::collections::BTreeMap;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::{Extension, Json};
use base64::prelude::{BASE64_STANDARD, Engine};
use congruence_ledger::Receipt;
use congruence_numerics::{Call, Check, Op, Tensor, element_count};
use congruence_schema::{Attributes, Dtype, Hash, Outcome, Token, grouped};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::upload;
use crate::routes::failure::{Failure, JsonFailure};
use crate::routes::state::State;

const MAX_BYTES: usize = 16 << 20;

/// The most elements in a tensor, and the most operations in working out an op's truth.
const MAX_ELEMENTS: usize = 1 << 20;
const MAX_WORK: usize = 1 << 27;

/// Two tensors, or two strings of bytes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Comparison {
    /// What the candidate should be.
    reference: Operand,
    /// What is under test.
    candidate: Operand,
    /// The op that both computed.
    #[schemars(with = "Option<String>")]
    op: Option<Op>,
    /// Its inputs, by name. With them there is a truth, a bound and proof by replay.
    #[serde(default)]
    inputs: BTreeMap<String, Operand>,
    /// Its attributes.
    #[serde(default)]
    attributes: Attributes,
    /// As `congruence check --tolerance` takes it.
    tolerance: Option<String>,
}

/// Exactly one of `base64`, `values` and `text`. With a `dtype` it is a tensor, and else plain bytes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Operand {
    /// The element type.
    dtype: Option<Dtype>,
    /// The length of each axis. The default is one axis.
    shape: Option<Vec<usize>>,
    /// The bytes. A tensor's are little-endian and row-major.
    base64: Option<String>,
    /// A tensor's elements in row-major order, each rounded once to the dtype.
    values: Option<Vec<f64>>,
    /// Text, whose UTF-8 is compared.
    text: Option<String>,
}

pub(crate) async fn check(
    state: State,
    Extension(token): Extension<Token>,
    request: Request,
) -> Result<Json<Receipt>, JsonFailure> {
    let body = upload::read(request, MAX_BYTES).await?;
    let (place, digest) = (state.checks.clone().acquire_owned().await, Hash::of(&body));
    let compared = tokio::task::spawn_blocking(move || {
        let _place = place;
        upload::parse::<Comparison>(&body, "a check")?.run().map_err(Failure::bad_request)
    });
    let failed = |_| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "The comparison failed.");
    let mut receipt = compared.await.map_err(failed)??;
    receipt["request_sha256"] = json!(digest);
    receipt["checked_at"] = json!(Timestamp::now());
    receipt["token"] = json!(token.grant.name);
    receipt["build"] = json!(state.host.build);
    Ok(Json(state.ledger.receipt(receipt).await?))
}

impl Comparison {
    fn run(self) -> Result<Value, String> {
        if self.reference.dtype.is_none() && self.candidate.dtype.is_none() {
            return self.of_bytes();
        }
        let reference = self.reference.tensor("reference")?;
        let (candidate, call) = (self.candidate.tensor("candidate")?, self.call()?);
        let mut check = Check::new(&reference, &candidate);
        if let Some(call) = &call {
            check = check.of(call);
        }
        if let Some(text) = &self.tolerance {
            check = check.within(text.parse().map_err(|error| format!("{error}"))?);
        }
        let checked = check.run().map_err(|error| error.to_string())?;
        let (cell, verdict) = (&checked.cell, checked.verdict());
        let mut result = json!(verdict);
        (result["op"], result["dtype"], result["shape"]) =
            (json!(cell.op), json!(cell.dtype), json!(cell.shape));
        Ok(finding("tensors", checked.agrees(), verdict.outcome(), result))
    }

    fn call(&self) -> Result<Option<Call>, String> {
        let Some(op) = self.op else {
            let is_bare = self.inputs.is_empty() && self.attributes.is_empty();
            return is_bare
                .then_some(None)
                .ok_or("`inputs` and `attributes` need an `op`".to_owned());
        };
        let inputs = self.inputs.iter().map(|(name, it)| Ok((name.clone(), it.tensor(name)?)));
        let inputs: BTreeMap<String, Tensor> = inputs.collect::<Result<_, String>>()?;
        bounded("the result", &op.broadcast_extent(&inputs))?;
        let call = Call::of_stored(op, inputs, &self.attributes).map_err(|it| it.to_string())?;
        bounded("the result", call.output_shape())?;
        match call.work() {
            ..=MAX_WORK => Ok(Some(call)),
            work => Err(format!(
                "this {op} takes {} operations, and the limit here is {}; `congruence check` takes more",
                grouped(work as u64),
                grouped(MAX_WORK as u64)
            )),
        }
    }

    fn of_bytes(&self) -> Result<Value, String> {
        let shaped = [&self.reference, &self.candidate].iter().any(|it| it.shape.is_some());
        let is_loose = self.tolerance.as_ref().is_some_and(|it| it != "exact");
        if shaped || self.call()?.is_some() || is_loose {
            return Err(
                "`shape`, `op` and `tolerance` are for tensors, which need a `dtype`".into()
            );
        }
        let (reference, candidate) =
            (self.reference.bytes("reference")?, self.candidate.bytes("candidate")?);
        if reference.is_empty() && candidate.is_empty() {
            return Err("both sides are empty, so nothing was compared".to_owned());
        }
        let first = (0..reference.len().max(candidate.len()))
            .find(|&at| reference.get(at) != candidate.get(at));
        let (outcome, status) = match first {
            None => (Outcome::Identical, "BYTE_IDENTICAL"),
            Some(_) => (Outcome::Failed, "DIVERGED"),
        };
        let result = json!({
            "status": status,
            "first_difference": first,
            "reference_bytes": reference.len(),
            "candidate_bytes": candidate.len(),
            "reference_sha256": Hash::of(&reference),
            "candidate_sha256": Hash::of(&candidate),
        });
        Ok(finding("bytes", first.is_none(), outcome, result))
    }
}

fn finding(compared: &str, agrees: bool, outcome: Outcome, result: Value) -> Value {
    json!({ "compared": compared, "agrees": agrees, "outcome": outcome, "result": result })
}

impl Operand {
    fn bytes(&self, name: &str) -> Result<Vec<u8>, String> {
        match (&self.base64, &self.text, &self.values) {
            // The `base64` command breaks its lines.
            (Some(text), None, None) => (BASE64_STANDARD
                .decode(String::from_iter(text.split_whitespace())))
            .map_err(|error| format!("{name} is not base64: {error}")),
            (None, Some(text), None) if self.dtype.is_none() => Ok(text.clone().into()),
            _ => Err(format!(
                "{name} needs one of these: `base64`, `values` with a `dtype`, or `text` without one"
            )),
        }
    }

    fn tensor(&self, name: &str) -> Result<Tensor, String> {
        let dtype = self.dtype.ok_or_else(|| format!("{name} needs a `dtype`"))?;
        let shape = |count| {
            let shape = self.shape.clone().unwrap_or(vec![count]);
            bounded(name, &shape).map(|()| shape)
        };
        let unfit = |error| format!("{name}: {error}");
        let has_bytes = self.base64.is_some() || self.text.is_some();
        let Some(values) = self.values.as_ref().filter(|_| !has_bytes) else {
            let bytes = self.bytes(name)?;
            return Tensor::from_bytes(dtype, &shape(bytes.len() / dtype.size())?, &bytes)
                .map_err(unfit);
        };
        let tensor =
            Tensor::from_f64(&shape(values.len())?, values.clone()).map_err(unfit)?.cast(dtype);
        // Two numbers must not pass for equal because both overflow, nor two whole ones because JSON
        // or the dtype cannot tell them apart.
        let is_kept = |(kept, &given): (f64, &f64)| match dtype.is_float() {
            true => kept.is_finite(),
            false => kept == given && given.abs() < 2f64.powi(53),
        };
        let are_kept = tensor.values().zip(values).all(is_kept);
        match are_kept {
            true => Ok(tensor),
            false => Err(format!("{name} has a value that a {dtype} cannot hold; send `base64`")),
        }
    }
}

fn bounded(name: &str, shape: &[usize]) -> Result<(), String> {
    let most = grouped(MAX_ELEMENTS as u64);
    match element_count(shape) {
        Ok(..=MAX_ELEMENTS) if shape.len() <= 8 => Ok(()),
        _ => Err(format!("{name} is over the limit of {most} elements in 8 axes")),
    }
}
