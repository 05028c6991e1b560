//! A server with several hosts: where a failure lies, and lists that span the hosts' roll-ups.

use serde_json::Value;

use crate::fleet::{BACKWARD, FORWARD, Hub, SHORT, build, collector, string};
use crate::harness::{Scratch, json_of, list};

#[test]
fn the_wall_says_whether_a_failure_is_on_one_host_or_everywhere() {
    let mut hub = Hub::new();
    let grant = hub.scratch.json("token create all --collector a<b> --collector b --collector c");
    hub.token = string(&grant["token"]).to_owned();
    let server = hub.start("");
    let hosts = [collector("a<b>", FORWARD), collector("b", BACKWARD), collector("c", FORWARD)];
    let push = |host: &Scratch| drop(json_of(&mut hub.client(host, "collect --json --push URL")));
    hosts.iter().for_each(push);
    assert!(!server.page("/wall").contains("Where it fails"));

    let answers = [
        ["One host", "a&lt;b&gt;"],
        ["Several hosts", "2 of 3 hosts"],
        ["Everywhere", "3 of 3 hosts"],
    ];
    for (host, words) in hosts.iter().zip(answers) {
        build(host, SHORT);
        push(host);
        for path in ["/wall", "/", "/wall?dtype=float32"] {
            let page = server.page(path);
            assert!(words.iter().all(|it| page.contains(it)), "{path} lacks {words:?}: {page}");
        }
        assert_pages_join_up(&hub, |path| server.json(path));
    }
    assert!(server.page("/collectors").contains("Hosts with a failure"));
}

/// The API's pages, which skip whole roll-ups, give the cells that `cells` reads one by one.
fn assert_pages_join_up(hub: &Hub, get: impl Fn(&str) -> Value) {
    let current = hub.scratch.json("export")["current"].take();
    let pages = (0..list(&current).len()).step_by(4).flat_map(|offset| {
        let page = get(&format!("/api/v1/cells?limit=4&offset={offset}"));
        Vec::from_iter(list(&page["cells"]).iter().map(|it| it["id"].clone()))
    });
    assert_eq!(Vec::from_iter(pages), list(&current));
    let listed = hub.scratch.json("cells --suite ragged --outcome failed");
    assert_eq!(get("/api/v1/cells?suite=ragged&outcome=failed")["total"], listed["total"]);
}
