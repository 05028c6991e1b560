//! The keys of a `[[kernel]]` that say which ops and cases it takes.

use congruence_numerics::ir::names_in;
use congruence_numerics::{
    Declaration, DeclaredPart, Kind, Op, STORAGE_DTYPES, Shapes, Signature, Tailoring, parse_shape,
};
use congruence_runners::Arg;
use congruence_schema::UnknownName;
use toml::Spanned;

use super::Config;
use super::mistake::{At, Mistake};
use super::table::{Key, Shape, Table, value};
use crate::kernels::UserOp;

impl Table {
    pub fn user_ops(&self, config: &Config, tables: &[Self]) -> Result<Vec<UserOp>, Mistake> {
        let (listed, ops) = (self.listed()?, self.ops(config));
        let at = Spanned::new(self.op.as_ref().map_or(self.name.span(), Spanned::span), ());
        if ops.is_empty() {
            return Err(at.refuse("this kernel needs an `op`: its name maps to none"));
        }
        let job = |(place, name): (usize, &String)| {
            if ops[..place].contains(name) {
                return Err(at.refuse(format!("{name} is listed twice")));
            }
            let peers = || tables.iter().filter(|table| table.ops(config).contains(name));
            let describes = |it: &&Self| it.inputs.is_some() || it.output.is_some();
            let source = [self].into_iter().chain(peers()).find(describes);
            let is_shared = peers().count() > 1 && self.torch.is_none();
            let known = if self.torch.is_some() { name.parse() } else { config.registry.get(name) };
            match known {
                // Kernels that describe their op keep it when a release adds one of that name.
                Ok(op) if !(is_shared && source.is_some() && op.declarations().is_empty()) => {
                    self.known(op, listed.clone())
                }
                // With nothing to compare it with, it is more likely a slip than a new op.
                Err(unknown) if !is_shared => {
                    let rule = "give it a formula in an [[op]], or a second kernel as its oracle";
                    Err(at.refuse(format!("{unknown}\nhelp: {rule}")))
                }
                _ => source.unwrap_or(self).without_formula(name, listed.clone()),
            }
        };
        ops.iter().enumerate().map(|it| job(it).and_then(|op| self.with_types(op))).collect()
    }

    fn with_types(&self, mut user_op: UserOp) -> Result<UserOp, Mistake> {
        if let (Some(key), Some(takes)) = (&self.types, &mut user_op.takes) {
            takes.types = user_op.op.retyped(key.get_ref()).map_err(|why| key.refuse(why))?;
        }
        Ok(user_op)
    }

    fn ops(&self, config: &Config) -> Vec<String> {
        match value(&self.op) {
            Some(ops) => ops.all().to_vec(),
            None if self.torch.is_some() => {
                Op::all().iter().filter(|op| op.is_in_pytorch()).map(Op::to_string).collect()
            }
            None => Vec::from_iter(config.aliases().op_of(&self.name.get_ref().0)),
        }
    }

    /// What it lists, whatever the op.
    fn listed(&self) -> Result<Tailoring, Mistake> {
        let (dtypes, suites) = (filled(&self.dtypes)?.to_vec(), filled(&self.suites)?.to_vec());
        let mut listed = Tailoring { dtypes, suites, ..Tailoring::default() };
        if let (Some(key), false) =
            (&self.dtypes, listed.dtypes.iter().all(|dtype| STORAGE_DTYPES.contains(dtype)))
        {
            return Err(key.refuse("a kernel stores float32, float16 or bfloat16"));
        }
        if let Some(key) = self.files.as_ref().filter(|key| key.get_ref().all().is_empty()) {
            return Err(key.refuse(EMPTY));
        }
        for shape in filled(&self.shapes)? {
            listed.shapes.push(match shape.get_ref() {
                &Shape::Length(length) => Shapes::Label(vec![length]),
                Shape::Axes(axes) => Shapes::Label(axes.clone()),
                Shape::Sizes(sizes) => Shapes::Sizes(sizes.clone()),
                Shape::Inputs(inputs) => Shapes::Inputs(inputs.clone()),
                Shape::Text(text) => Shapes::Label(
                    parse_shape(text).map_err(|_| shape.refuse("a shape is like \"8x64\""))?,
                ),
            });
        }
        for key in self.attributes.iter() {
            for (name, values) in key.get_ref() {
                if values.all().is_empty() {
                    return Err(key.refuse(format!("{name} has no value")));
                }
                listed.attributes.insert(name.clone(), values.all().to_vec());
            }
        }
        Ok(listed)
    }

    fn known(&self, op: Op, mut taken: Tailoring) -> Result<UserOp, Mistake> {
        let spans =
            [self.inputs.as_ref().map(Spanned::span), self.output.as_ref().map(Spanned::span)];
        if let Some(span) = spans.into_iter().flatten().next() {
            let why = format!("{op} has its own inputs and output\nhelp: name those in `args`");
            return Err(Spanned::new(span, ()).refuse(why));
        }
        let (Signature { inputs, attributes, .. }, stock) = (op.signature(), self.torch.is_some());
        for name in inputs.iter().filter(|input| input.optional).map(|input| input.name) {
            if self.typed_arguments().any(|arg| arg == name) {
                taken.needs.push(name.to_owned());
            } else if stock || self.arguments().iter().any(|arg| arg == name) {
                taken.accepts.push(name.to_owned());
            }
        }
        let launch = [self.expressions(), self.arguments()].concat();
        // A scalar argument has its type in front, as in `f32:eps`.
        let mentioned =
            Vec::from_iter(launch.iter().flat_map(|it| it.rsplit(':').next()).flat_map(names_in));
        for attribute in attributes {
            let (name, required) = (attribute.name, attribute.kind.is_required());
            // `kernel_height` alone says nothing of the stride, which follows the kernel.
            let is_read = attribute
                .names()
                .take(if name == "kernel" { 1 } else { usize::MAX })
                .any(|it| mentioned.contains(&it));
            if stock || is_read || (required && self.is_command()) {
                taken.reads.push(name.to_owned());
            } else if required && !taken.attributes.contains_key(name) {
                let is_whole = matches!(attribute.kind, Kind::Whole { .. });
                let (kind, example) = if is_whole { ("i32", "2") } else { ("f32", "2.0") };
                return Err(self.name.refuse(format!(
                    "{op} has no default {name}\nhelp: pass it as the argument `{kind}:{name}`, or \
                     give the kernel's own as `attributes = {{ {name} = {example} }}`"
                )));
            }
        }
        taken.mentions = mentioned.into_iter().map(str::to_owned).collect();
        (taken.takes_all, taken.takes_arrays) = (stock, self.is_command());
        if self.initial().iter().any(|it| it != "zeros") {
            // An output that starts as an input is contiguous.
            taken.mentions.retain(|it| !it.contains("_stride_") && !it.ends_with("_offset"));
        }
        let names = || attributes.iter().map(|attribute| attribute.name);
        let unknown = taken.attributes.keys().find(|name| !names().any(|known| known == *name));
        match (&self.attributes, unknown) {
            (Some(key), Some(_)) if attributes.is_empty() => {
                Err(key.refuse(format!("{op} has no attributes")))
            }
            (Some(key), Some(name)) => {
                Err(key.refuse(UnknownName::new("attribute", name, names())))
            }
            _ => Ok(UserOp { op, takes: Some(taken) }),
        }
    }

    /// An op that has only this table's inputs and output.
    fn without_formula(&self, name: &str, listed: Tailoring) -> Result<UserOp, Mistake> {
        let mut inputs =
            Vec::from_iter(filled(&self.inputs)?.iter().map(|it| it.get_ref().trim().to_owned()));
        if inputs.is_empty() {
            if let Some(named) = self.args().find(|it| matches!(it.get_ref(), Arg::Named { .. })) {
                return Err(named
                    .refuse(format!("{name} has no formula, so arguments by name need `inputs`")));
            }
            let scratch = self.scratch()?;
            let is_input = |arg: &String| {
                !arg.contains(':')
                    && scratch.iter().all(|it| it.name != *arg)
                    && !["out", "null"].contains(&&**arg)
                    && !listed.attributes.contains_key(arg)
            };
            let in_place = self.initial().iter().filter(|name| *name != "zeros").cloned();
            for name in in_place.chain(self.arguments()).filter(is_input) {
                inputs.extend((!inputs.contains(&name)).then_some(name));
            }
        }
        inputs.extend(inputs.is_empty().then(|| "x".to_owned()));
        // Whatever an output is called here, a launch calls it `out`.
        let output =
            value(&self.output).map(|text| text.find('[').map_or("", |at| &text[at..]).to_owned());
        let declaration = Declaration {
            name: name.to_owned(),
            inputs,
            outputs: Vec::from_iter(output),
            attributes: listed.attributes.keys().map(|name| (name.clone(), false.into())).collect(),
            ..Declaration::default()
        };
        let op = Op::declared(&[declaration]).map_err(|error| {
            let span = match error.part {
                DeclaredPart::Input(at) => {
                    value(&self.inputs).and_then(|it| it.get(at)).map(Spanned::span)
                }
                DeclaredPart::Output(_) => self.output.as_ref().map(Spanned::span),
                _ => None,
            };
            Spanned::new(span.unwrap_or(self.name.span()), ()).refuse(error)
        })?;
        Ok(UserOp { op, takes: Some(listed) })
    }
}

const EMPTY: &str = "an empty list would check nothing\nhelp: leave the key out for the default";

/// The items of a list, of which there must be some if it is given.
fn filled<T>(key: &Key<Vec<T>>) -> Result<&[T], Mistake> {
    match key {
        Some(list) if list.get_ref().is_empty() => Err(list.refuse(EMPTY)),
        _ => Ok(value(key).map(Vec::as_slice).unwrap_or_default()),
    }
}
