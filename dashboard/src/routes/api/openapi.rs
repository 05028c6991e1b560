//! The OpenAPI document. Its schemas come from the types that the routes read and write.

use axum::Json;
use congruence_ledger::{Acknowledgement, Push, Receipt, export_schema};
use congruence_schema::{Filter, Heartbeat};
use schemars::JsonSchema;
use schemars::generate::{SchemaGenerator, SchemaSettings};
use serde_json::{Map, Value, json};

use super::cells::{CellPage, MatrixAnswer};
use super::check::Comparison;
use super::fleet::{Collectors, Runs, Waivers};
use crate::routes::failure::ErrorAnswer;
use crate::routes::state::Detail;

pub(crate) async fn export_json_schema() -> Json<Value> {
    Json(export_schema())
}

pub(crate) async fn document() -> Json<Value> {
    let settings = SchemaSettings::draft2020_12()
        .with(|it| it.definitions_path = "/components/schemas".into());
    let mut api = Api { schemas: settings.into_generator(), paths: Map::new() };
    let (object, text) = (
        content("application/json", json!({ "type": "object" })),
        content("text/plain", json!({ "type": "string" })),
    );

    let answer = api.json::<MatrixAnswer>();
    api.get("/api/v1/matrix", "The current cells, joined by op", &[], answer);
    let (answer, names) =
        (api.json::<CellPage>(), [&Filter::FIELDS[..], &["limit", "offset"]].concat());
    api.get("/api/v1/cells", "The current cells, filtered and paged", &names, answer);
    let answer = api.json::<Detail>();
    api.get("/api/v1/cells/{id}", "One cell, with its run and its history", &[], answer)["parameters"] =
        json!([{ "name": "id", "in": "path", "required": true, "schema": { "type": "string" } }]);
    let answer = api.json::<Runs>();
    api.get(
        "/api/v1/runs",
        "The latest runs, with the token that pushed each",
        &["collector", "limit"],
        answer,
    );
    let answer = api.json::<Collectors>();
    api.get("/api/v1/collectors", "Who is silent, and which shards are missing", &[], answer);
    let answer = api.json::<Waivers>();
    api.get("/api/v1/waivers", "Each waiver beside its cell", &[], answer);
    let names = Vec::from_iter(super::export::parameters());
    api.get("/api/v1/export", "As `congruence export`", &names, content("*/*", json!({})));
    api.get(
        "/api/v1/export.schema.json",
        "The JSON Schema of an audit export",
        &[],
        object.clone(),
    );
    api.get("/api/v1/checkpoint", "The signed checkpoint", &[], text);
    api.get("/api/v1/openapi.json", "This document", &[], object.clone());
    api.get("/status.json", "The current cells as a status file", &[], object.clone());
    api.get(
        "/metrics",
        "Gauges for Prometheus",
        &[],
        content("application/openmetrics-text", json!({ "type": "string" })),
    );
    api.get("/healthz", "Whether the ledger can be reached and signed", &[], object)["security"] =
        json!([]);

    let answer = api.json::<Acknowledgement>();
    api.post::<Push>("/api/v1/runs", "Append a collector's signed entries", Some(answer));
    let answer = api.json::<Receipt>();
    api.post::<Comparison>(
        "/api/v1/check",
        "Compare tensors or bytes, for a signed receipt",
        Some(answer),
    );
    api.post::<Heartbeat>(
        "/api/v1/heartbeats",
        "Say that a collector is there, and when it collects",
        None,
    );

    Json(json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Congruence",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Every write needs a token. Reading needs one under `serve --private`.",
        },
        "security": [{}, { "token": [] }],
        "paths": api.paths,
        "components": {
            "schemas": api.schemas.take_definitions(true),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    }))
}

struct Api {
    schemas: SchemaGenerator,
    paths: Map<String, Value>,
}

impl Api {
    fn json<T: JsonSchema>(&mut self) -> Value {
        content("application/json", self.schemas.subschema_for::<T>().to_value())
    }

    fn get(&mut self, path: &str, summary: &str, parameters: &[&str], answer: Value) -> &mut Value {
        let parameter = |name: &&str| {
            let kind = if ["limit", "offset"].contains(name) { "integer" } else { "string" };
            json!({ "name": name, "in": "query", "schema": { "type": kind } })
        };
        let operation = self.add(path, "get", summary, Some(answer));
        operation["parameters"] = parameters.iter().map(parameter).collect();
        operation
    }

    fn post<T: JsonSchema>(&mut self, path: &str, summary: &str, answer: Option<Value>) {
        let body = json!({ "required": true, "content": self.json::<T>() });
        let operation = self.add(path, "post", summary, answer);
        (operation["requestBody"], operation["security"]) = (body, json!([{ "token": [] }]));
    }

    fn add(
        &mut self,
        path: &str,
        method: &str,
        summary: &str,
        answer: Option<Value>,
    ) -> &mut Value {
        let mut responses = match answer {
            Some(content) => json!({ "200": { "description": "Done", "content": content } }),
            None => json!({ "204": { "description": "Done" } }),
        };
        responses["default"] =
            json!({ "description": "Not done", "content": self.json::<ErrorAnswer>() });
        let operation = &mut self.paths.entry(path).or_insert(Value::Null)[method];
        *operation = json!({ "summary": summary, "responses": responses });
        operation
    }
}

fn content(media_type: &str, schema: Value) -> Value {
    json!({ media_type: { "schema": schema } })
}
