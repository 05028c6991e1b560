//! The op catalogue and the zoo, as texts that a client can attach to a conversation.

use anyhow::bail;
use congruence_collector::Config;
use congruence_numerics::zoo::Specimen;
use rmcp::model::{Resource, ResourceTemplate};

use crate::verbs::{ops, zoo};

pub const MIME_TYPE: &str = "text/plain";

pub fn listed() -> Vec<Resource> {
    let all = [
        ("ops", "Every op with its inputs and attributes, the config's own among them."),
        ("zoo", "Specimens: small kernels that each have one known cause of divergence."),
    ];
    Vec::from_iter(all.map(|(name, description)| {
        let resource = Resource::new(format!("congruence://{name}"), name);
        resource.with_description(description).with_mime_type(MIME_TYPE)
    }))
}

pub fn templates() -> Vec<ResourceTemplate> {
    let all = [
        ("ops", "op", "One op's meaning, shapes, attributes and formula."),
        ("zoo", "specimen", "One specimen's fault, and what the diagnosis says of it."),
    ];
    Vec::from_iter(all.map(|(folder, name, description)| {
        let template = ResourceTemplate::new(format!("congruence://{folder}/{{name}}"), name);
        template.with_description(description).with_mime_type(MIME_TYPE)
    }))
}

pub fn read(uri: &str, config: impl Fn() -> anyhow::Result<Config>) -> anyhow::Result<String> {
    let path = uri.strip_prefix("congruence://").unwrap_or_default();
    Ok(match Vec::from_iter(path.split('/'))[..] {
        ["ops"] => ops::by_domain(&config()?.ops()),
        ["ops", name] => ops::in_full(config()?.op(name)?),
        ["zoo"] => {
            let line = |it: &Specimen| format!("{} ({}): {}\n", it.name, it.cause, it.story);
            Specimen::all().iter().map(line).collect()
        }
        ["zoo", name] => {
            let specimen = Specimen::named(name)?;
            zoo::in_full(&specimen, &specimen.run(0).check())
        }
        _ => bail!("there is no resource {uri:?}\nhelp: read congruence://ops or congruence://zoo"),
    })
}
