//! What other programs ask of a server: signed comparisons, metrics and the API's description.

use congruence_schema::Hash;
use serde_json::{Value, json};

use crate::fleet::{Hub, SHORT, assert_ends, collector, string};
use crate::harness::{json_of, list};

#[test]
fn a_comparison_comes_back_signed_with_the_requests_digest_and_the_build() {
    let hub = Hub::new();
    let (server, key) = (hub.start(""), hub.scratch.json("checkpoint")["public_key"].take());
    let check = |request: &Value| {
        let (status, answer) =
            server.ask("POST", "/api/v1/check", Some(&hub.bearer()), &request.to_string());
        (status, serde_json::from_str::<Value>(&answer).unwrap())
    };
    let pair = |a: Value, b: Value| json!({ "reference": a, "candidate": b });
    let floats = |values: &[f64]| json!({ "dtype": "float32", "values": values });
    let mut relu = pair(floats(&[0.0, 2.0]), floats(&[-1.0, 2.0]));
    (relu["op"], relu["inputs"]) = (json!("relu"), json!({ "x": floats(&[-1.0, 2.0]) }));

    for (request, status) in [
        (pair(json!({ "text": "ab" }), json!({ "base64": "YWI=" })), "BYTE_IDENTICAL"),
        (pair(json!({ "text": "ab" }), json!({ "text": "abc" })), "DIVERGED"),
        (
            pair(floats(&[1.0, 2.0]), json!({ "dtype": "float32", "base64": "AACAPwAAAEA=" })),
            "BIT_IDENTICAL",
        ),
        (relu, "FAIL"),
    ] {
        let (_, mut signed) = check(&request);
        let receipt = &signed["receipt"];
        assert_eq!(receipt["result"]["status"], status, "{signed}");
        assert_eq!(receipt["agrees"], status.ends_with("IDENTICAL"));
        assert_eq!(receipt["request_sha256"], json!(Hash::of(request.to_string())));
        assert_eq!(receipt["build"]["version"], env!("CARGO_PKG_VERSION"));

        let verify = format!("verify receipt.json --key {}", string(&key));
        hub.scratch.write("receipt.json", signed.to_string());
        let said = if status.ends_with("IDENTICAL") { "sides agree" } else { "sides diverge" };
        assert_ends(&hub.scratch.run(&verify), 0, said);
        signed["receipt"]["agrees"] = json!(!status.ends_with("IDENTICAL"));
        hub.scratch.write("receipt.json", signed.to_string());
        assert_ends(&hub.scratch.run(&verify), 1, "FAILED");
    }

    let huge = json!({ "dtype": "float32", "shape": [1 << 30, 1 << 30], "values": [] });
    for (request, cause) in [
        (pair(json!({ "text": "" }), json!({ "text": "" })), "nothing was compared"),
        (pair(floats(&[1.0]), json!({ "text": "1" })), "candidate needs a `dtype`"),
        (pair(floats(&[1e60]), floats(&[1e70])), "a float32 cannot hold"),
        (pair(floats(&[1.0]), huge), "over the limit"),
        (pair(json!({ "base64": "!" }), json!({ "text": "1" })), "is not base64"),
        (json!({ "reference": floats(&[1.0]) }), "candidate"),
    ] {
        let (status, answer) = check(&request);
        assert!(status == 400 && string(&answer["error"]).contains(cause), "{cause}: {answer}");
    }
}

#[test]
fn prometheus_reads_the_metrics_and_a_name_stays_one_label() {
    let name = "a\"} 1\\ b";
    let (hub, lab) = (Hub::new(), collector(name, SHORT));
    let server = hub.start("");
    let run = json_of(&mut hub.client(&lab, "collect --push URL --json"));
    hub.scratch.write("metrics.txt", server.page("/metrics"));
    let script = "read = prometheus_client.openmetrics.parser.text_string_to_metric_families\n\
        samples = [it for family in read(open('metrics.txt').read()) for it in family.samples]\n\
        result = [[it.labels['collector'], it.labels['outcome'], it.value]\n\
        for it in samples if it.name == 'congruence_cells' and it.value]";
    let read = hub.scratch.read_with("prometheus_client.openmetrics.parser", script);
    read.inspect(|it| assert_eq!(*it, json!([[name, "failed", list(&run["cells"]).len()]])));
}

#[test]
fn the_openapi_document_is_valid_and_each_answer_has_the_shape_that_it_gives() {
    let (hub, lab) = (Hub::new(), collector("lab", SHORT));
    let server = hub.start("");
    let run = json_of(&mut hub.client(&lab, "collect --push URL --json"));
    hub.scratch.json("waive --kernel sum --owner ops --reason known --expires 1d");
    let document = server.json("/api/v1/openapi.json");
    let paths = document["paths"].as_object().unwrap().iter().filter(|it| it.1["get"].is_object());
    let ask = |path: &str| server.page(&path.replace("{id}", string(&run["cells"][0]["id"])));
    let answers =
        serde_json::Map::from_iter(paths.map(|(path, _)| (path.clone(), ask(path).into())));
    hub.scratch.write("api.json", json!([document, answers]).to_string());
    let script = "document, answers = json.load(open('api.json'))\n\
        openapi_spec_validator.validate(document)\n\
        kinds = {path: document['paths'][path]['get']['responses']['200']['content'] for path in answers}\n\
        shapes = {path: it['application/json'].get('schema', {}) for path, it in kinds.items() if 'application/json' in it}\n\
        result = {path: [it.message for it in jsonschema.Draft202012Validator(document | shape).iter_errors(json.loads(answers[path]))]\n\
        for path, shape in shapes.items()}";
    let Some(found) = hub.scratch.read_with("jsonschema, openapi_spec_validator", script) else {
        return;
    };
    assert!(found["/api/v1/matrix"].is_array() && found["/api/v1/cells/{id}"].is_array());
    assert!(found.as_object().unwrap().values().all(|errors| *errors == json!([])), "{found}");
}
