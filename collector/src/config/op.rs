//! One `[[op]]`: a user's formula.

use std::collections::BTreeMap;

use congruence_numerics::{Declaration, DeclarationError, DeclaredPart, Registry};
use congruence_schema::Value;
use serde::Deserialize;
use toml::Spanned;

use super::mistake::{At, Mistake};
use super::table::{Key, Size, value};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OpTable {
    name: Spanned<String>,
    description: Option<String>,
    inputs: Option<Vec<Spanned<String>>>,
    #[serde(default)]
    outputs: Vec<Spanned<String>>,
    attributes: Key<BTreeMap<String, Value>>,
    sizes: Key<BTreeMap<String, Size>>,
    formula: Spanned<String>,
}

impl OpTable {
    pub(super) fn declare(&self, registry: &mut Registry) -> Result<(), Mistake> {
        let texts =
            |list: &[Spanned<String>]| Vec::from_iter(list.iter().map(|it| it.get_ref().clone()));
        let sizes = value(&self.sizes).into_iter().flatten();
        let declared = registry.declare(Declaration {
            name: self.name.get_ref().trim().to_owned(),
            description: self.description.clone(),
            inputs: self.inputs.as_deref().map_or(vec!["x".to_owned()], texts),
            outputs: texts(&self.outputs),
            attributes: value(&self.attributes).cloned().unwrap_or_default(),
            sizes: sizes.map(|(name, size)| (name.clone(), size.text())).collect(),
            formula: Some(self.formula.get_ref().clone()),
        });
        declared.map(drop).map_err(|DeclarationError { part, problem }| {
            let span = match part {
                DeclaredPart::Formula(at) => return Mistake::within(&self.formula, at, problem),
                DeclaredPart::Name => None,
                DeclaredPart::Input(at) => self.inputs.iter().flatten().nth(at).map(Spanned::span),
                DeclaredPart::Output(at) => self.outputs.get(at).map(Spanned::span),
                DeclaredPart::Attributes => self.attributes.as_ref().map(Spanned::span),
                DeclaredPart::Sizes => self.sizes.as_ref().map(Spanned::span),
            };
            Spanned::new(span.unwrap_or(self.name.span()), ()).refuse(problem)
        })
    }
}
