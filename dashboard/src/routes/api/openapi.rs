//! A route together with its description, and the OpenAPI document of a list of them.

use axum::handler::Handler;
use axum::routing::{self, MethodRouter};
use schemars::JsonSchema;
use schemars::generate::{SchemaGenerator, SchemaSettings};
use serde_json::{Value, json};

use crate::routes::failure::ErrorAnswer;
use crate::routes::state::State;

/// Gives the media type and the schema of a body.
type Content = fn(&mut SchemaGenerator) -> Value;

#[derive(Default)]
pub(super) struct Endpoint {
    pub path: &'static str,
    pub handler: MethodRouter<State>,
    summary: &'static str,
    query: Vec<&'static str>,
    /// Only a POST has one.
    request: Option<Content>,
    answer: Option<Content>,
}

pub(super) fn get<T: 'static>(
    path: &'static str,
    handler: impl Handler<T, State>,
    answer: Content,
) -> Endpoint {
    Endpoint { path, handler: routing::get(handler), answer: Some(answer), ..Endpoint::default() }
}

pub(super) fn post<T: 'static>(
    path: &'static str,
    handler: impl Handler<T, State>,
    request: Content,
    answer: Option<Content>,
) -> Endpoint {
    let (handler, request) = (routing::post(handler), Some(request));
    Endpoint { path, handler, request, answer, ..Endpoint::default() }
}

pub(super) fn json<T: JsonSchema>(schemas: &mut SchemaGenerator) -> Value {
    json!({ "application/json": { "schema": schemas.subschema_for::<T>() } })
}

pub(super) fn object(_: &mut SchemaGenerator) -> Value {
    json!({ "application/json": { "schema": { "type": "object" } } })
}

pub(super) fn text(media_type: &str) -> Value {
    json!({ media_type: { "schema": { "type": "string" } } })
}

impl Endpoint {
    pub(super) fn about(self, summary: &'static str) -> Self {
        Self { summary, ..self }
    }

    pub(super) fn taking(self, query: impl IntoIterator<Item = &'static str>) -> Self {
        Self { query: Vec::from_iter(query), ..self }
    }

    fn operation(&self, schemas: &mut SchemaGenerator) -> Value {
        let parameter = |name: &str, place: &str| {
            let kind = if ["limit", "offset"].contains(&name) { "integer" } else { "string" };
            json!({ "name": name, "in": place, "required": place == "path", "schema": { "type": kind } })
        };
        let in_path =
            self.path.split(['{', '}']).skip(1).step_by(2).map(|it| parameter(it, "path"));
        let parameters =
            Vec::from_iter(in_path.chain(self.query.iter().map(|it| parameter(it, "query"))));
        let mut responses = match self.answer {
            Some(content) => {
                json!({ "200": { "description": "Done", "content": content(schemas) } })
            }
            None => json!({ "204": { "description": "Done" } }),
        };
        responses["default"] =
            json!({ "description": "Not done", "content": json::<ErrorAnswer>(schemas) });
        let mut operation =
            json!({ "summary": self.summary, "parameters": parameters, "responses": responses });
        if let Some(content) = self.request {
            operation["requestBody"] = json!({ "required": true, "content": content(schemas) });
            operation["security"] = json!([{ "token": [] }]);
        } else if self.path == "/healthz" {
            operation["security"] = json!([]);
        }
        operation
    }
}

pub(super) fn document(endpoints: Vec<Endpoint>) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|it| it.definitions_path = "/components/schemas".into());
    let (mut schemas, mut paths) = (settings.into_generator(), json!({}));
    for it in endpoints {
        let method = if it.request.is_some() { "post" } else { "get" };
        paths[it.path][method] = it.operation(&mut schemas);
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Congruence",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Every write needs a token. Reading needs one under `serve --private`.",
        },
        "security": [{}, { "token": [] }],
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}
