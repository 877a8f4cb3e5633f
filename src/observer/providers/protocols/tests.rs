use super::connection::Connection;
use super::{Connections, Exchange, Operation, Paths, Pause, Protocol, Role};
use proptest::prelude::*;

const SECRET: &str = "hunter2";

fn exchange<'a>(request: &'a [u8], reply: &'a [u8]) -> Exchange<'a> {
    Exchange { request, reply, length: request.len() }
}

fn operation(connection: &mut Connection, request: &[u8], reply: &[u8]) -> Operation {
    connection.operation(exchange(request, reply), &mut Paths::default())
}

fn name_on(connection: &mut Connection, request: &[u8]) -> String {
    operation(connection, request, &[]).name.map(|it| it.raw().to_owned()).unwrap_or_default()
}

fn name(request: impl AsRef<[u8]>) -> String {
    name_on(&mut Connection::default(), request.as_ref())
}

fn role(request: impl AsRef<[u8]>) -> Role {
    operation(&mut Connection::default(), request.as_ref(), &[]).role
}

fn get(target: &str) -> Vec<u8> {
    format!("GET {target} HTTP/1.1\r\nHost: a\r\nAuthorization: {SECRET}\r\n\r\n").into()
}

fn redis(line: &str) -> Vec<u8> {
    let words: Vec<String> =
        line.split(' ').map(|it| format!("${}\r\n{it}\r\n", it.len())).collect();
    format!("*{}\r\n{}", words.len(), words.concat()).into()
}

fn postgres(letter: u8, body: &str) -> Vec<u8> {
    [&[letter][..], &(body.len() as u32 + 5).to_be_bytes(), body.as_bytes(), &[0]].concat()
}

fn mysql(command: u8, body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 1).to_le_bytes()[..], &[command], body].concat()
}

fn tls(kind: u8, length: u8) -> Vec<u8> {
    [&[kind, 3, 3, 0, length][..], &vec![7; length.into()]].concat()
}

#[test]
fn a_path_becomes_its_route() {
    for (target, route) in [
        ("/", "/"),
        ("/search?q=swordfish", "/search"),
        ("/api/v2/orders/17/items", "/api/v2/orders/:id/items"),
        ("/orders/search", "/orders/search"),
        ("/users/alice/avatar", "/users/:id/avatar"),
        ("/reset/swordfish/again", "/reset/:id/:id"),
        ("/auth/login", "/auth/login"),
        ("/Home/getUser/index.html", "/Home/getUser/index.html"),
        ("/d/xKqTzPmW", "/d/:id"),
        ("/d/qxzrtkpw", "/d/:id"),
        ("/mail/a@b.org;jsessionid=x", "/mail/:id"),
        ("http://me:swordfish@host/cart", "/cart"),
        ("/a/b/c/d/e/f/g", "/a/b/c/d/e/f/…"),
    ] {
        assert_eq!(name(get(target)), format!("GET {route}"));
    }
}

#[test]
fn routes_are_bounded_and_missing_pages_use_none_up() {
    let (mut paths, mut routes) = (Paths::default(), std::collections::BTreeSet::new());
    let word = |number: u32| -> String {
        number.to_string().bytes().flat_map(|digit| [(digit + 50) as char, 'a']).collect()
    };
    for number in 0..1000 {
        assert_eq!(paths.route(&format!("/{}", word(number)), false), "/:id");
    }
    routes.extend((0..20_000).map(|number| paths.route(&format!("/wiki/{}", word(number)), true)));
    assert_eq!(routes.len(), 49);
}

#[test]
fn a_connection_is_remembered_while_it_is_used_and_no_longer() {
    let (mut connections, request) = (Connections::default(), get("/"));
    for cookie in [0, 1] {
        connections.operation(cookie, exchange(&request, &[]), &mut Paths::default());
    }
    for cookie in 2..40_000 {
        connections.get(cookie);
        connections.get(0);
    }
    assert_eq!([0, 1].map(|it| connections.get(it).protocol), [Some(Protocol::Http), None]);
}

#[test]
fn a_statement_keeps_its_shape_and_loses_its_values() {
    for (text, expected) in [
        (
            "update accounts set bal = bal + 5 where id = -7;",
            "UPDATE accounts SET bal = bal + ? WHERE id = ?",
        ),
        ("select * from t /* x */ where a in (1, 'b', $1) -- y", "SELECT * FROM t WHERE a IN (?)"),
        ("insert into t values (1, 2), (3, 4), (5, true)", "INSERT INTO t VALUES (?)"),
        (r#"select "u"."a" from "u" where b = "x""#, "SELECT u.a FROM u WHERE b = ?"),
        ("select aaaaaaaaaaaaaaaaaaaaaaaa, bbbbbbbbbbbbbbbbbbbbbbbb from t", "SELECT … FROM t"),
        ("begin; select pg_sleep(1); commit", "BEGIN; SELECT pg_sleep(?); COMMIT"),
        ("alter role bob password 'x'", "ALTER ROLE"),
        ("set app.pass = swordfish", "SET"),
        ("select 'it is cut", "SELECT …"),
    ] {
        assert_eq!(name(postgres(b'Q', text)), expected);
    }
    assert_eq!(
        name(mysql(3, b"\0\x01SELECT `a` FROM t WHERE b = \"x\"")),
        "SELECT a FROM t WHERE b = ?"
    );
}

#[test]
fn a_prepared_statement_goes_by_its_text_on_its_own_connection() {
    let (mut first, bind) = (Connection::default(), postgres(b'B', "\0s1\0"));
    assert_eq!(name_on(&mut first, &postgres(b'P', "s1\0select $1")), "(prepare)");
    assert_eq!(name_on(&mut first, &bind), "SELECT ?");
    assert_eq!(name(&bind), "(prepared statement)");

    let mut second = Connection::default();
    operation(&mut second, &mysql(0x16, b"delete from t"), &[12, 0, 0, 1, 0, 9, 0, 0, 0]);
    let execute = [mysql(0x19, &[8, 0, 0, 0]), mysql(0x17, &[9, 0, 0, 0, 0, 1, 0, 0, 0])].concat();
    assert_eq!(name_on(&mut second, &execute), "DELETE FROM t");
}

#[test]
fn commands_go_by_their_first_words() {
    assert_eq!(name(redis("keys *")), "KEYS");
    assert_eq!(name(redis("config set requirepass x")), "CONFIG SET");
    assert_eq!(name([redis("GET a"), redis("GET b")].concat()), "GET (pipelined)");
    assert_eq!(name([get("/a"), get("/b")].concat()), "GET /a (pipelined)");
    assert_eq!(name("get key\r\n"), "get");
    assert_eq!(name([&[0x80, 4][..], &[0; 22]].concat()), "delete");
    assert_eq!(name("Hello there\r\n"), "");
}

#[test]
fn requests_that_wait_by_design_or_get_no_reply_are_known() {
    for request in
        [redis("BLPOP a 0"), redis("xread block 0 streams a $"), get("/a?wait=30"), get("/a/poll")]
    {
        assert_eq!(role(request), Role::Blocking);
    }
    for request in [
        [tls(20, 1), tls(23, 69)].concat(),
        postgres(b'X', ""),
        mysql(1, b""),
        tls(23, 19),
        b"set a 0 0 1 noreply\r\n".into(),
    ] {
        assert_eq!(role(request), Role::OneWay);
    }
    assert_eq!(name("PUT /a HTTP/1.1\r\nContent-Length: 9000\r\n\r\nx"), "PUT /a (upload)");
    assert_eq!(role(redis("xread streams a 0")), Role::Request);
}

#[test]
fn connections_without_turns_are_recognised() {
    let protocol = |turns: &[(&[u8], &[u8])]| {
        let mut connection = Connection::default();
        for (request, reply) in turns {
            operation(&mut connection, request, reply);
        }
        connection.protocol
    };
    assert_eq!(protocol(&[(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"")]), Some(Protocol::Http2));
    assert_eq!(protocol(&[(&[0, 0, 1, 1, 5, 0, 0, 0, 7, 0x82], b"")]), Some(Protocol::Http2));
    assert_eq!(protocol(&[(&tls(22, 200), b""), (&tls(23, 26), b"")]), Some(Protocol::Http2));
    assert_eq!(protocol(&[(&tls(22, 200), b""), (&tls(23, 90), b"")]), Some(Protocol::Tls));
    assert_eq!(protocol(&[(&get("/"), b"HTTP/1.1 101 Switching")]), Some(Protocol::Upgraded));
}

#[test]
fn a_pause_in_a_reply_counts_unless_the_server_may_send_unasked() {
    let pause = |request: &[u8], reply: &[u8], length| {
        let mut connection = Connection::default();
        let operation = operation(&mut connection, request, reply);
        connection.pause(&operation, exchange(request, reply), (b"x", length))
    };
    assert_eq!(pause(&get("/"), b"HTTP/1.1 200 OK\r\n", 9), Pause::InReply);
    assert_eq!(
        pause(&get("/"), b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream", 9),
        Pause::Expected
    );
    assert_eq!(
        pause(&[tls(20, 1), tls(23, 69), tls(23, 90)].concat(), b"", 99),
        Pause::BeforeReply
    );
    assert_eq!(pause(&tls(23, 90), b"", 24), Pause::Expected);
}

fn with_secrets() -> Vec<Vec<u8>> {
    let statements = [
        "select * from t where a = 'x''@' or b = E'\\'@' /* @ */",
        "select $a$ @ $a$, $$ @ $$, U&'@', x'@', \"@\" -- @",
        "select 'a\\', ' @ ', 'b\\'', ' @ '",
        "create user bob identified by @; set x = @",
    ];
    let statements = statements.map(|it| it.replace('@', SECRET));
    let mut all = vec![
        get(&format!("/a/{SECRET}/b?c={SECRET}#{SECRET}")),
        redis(&format!("AUTH {SECRET}")),
        redis(&format!("DEBUG {SECRET}")),
        format!("set {SECRET} 0 0 7\r\n{SECRET}\r\n").into(),
        postgres(b'p', SECRET),
    ];
    all.extend(statements.iter().map(|it| postgres(b'Q', it)));
    all.extend(statements.iter().map(|it| postgres(b'P', &format!("\0{it}"))));
    // MySQL has no strings between dollar signs.
    all.extend(statements.iter().filter(|it| !it.contains('$')).map(|it| mysql(3, it.as_bytes())));
    all
}

#[test]
fn no_name_has_a_part_of_a_secret_wherever_the_bytes_are_cut() {
    for request in with_secrets() {
        assert_ne!(name(&request), "", "{}", request.escape_ascii());
        for end in 0..=request.len() {
            let name = name(&request[..end]).to_lowercase();
            assert!(!name.contains(&SECRET[..3]), "{name} from {}", request[..end].escape_ascii());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 2000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damaged_requests_of_every_protocol_give_short_names_or_none(
        turns in prop::collection::vec(
            (any::<prop::sample::Index>(), prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..6)),
            1..4,
        ),
        noise in prop::collection::vec(any::<u8>(), 0..64),
    ) {
        let mut seeds = with_secrets();
        seeds.extend([tls(22, 40), tls(23, 26), mysql(0x17, &[9, 0, 0, 0, 0, 1, 0, 0, 0]), mysql(0x19, &[0; 4])]);
        seeds.extend([postgres(b'B', "\0s\0"), vec![0, 0, 1, 1, 5, 0, 0, 0, 7, 0], vec![0x80; 24], vec![0]]);
        let mut connection = Connection::default();
        for (seed, changes) in turns {
            let mut request = [&seed.get(&seeds)[..], &noise].concat();
            for (place, byte) in changes {
                *place.get_mut(&mut request) = byte;
            }
            let found = operation(&mut connection, &request, &noise);
            connection.pause(&found, exchange(&request, &noise), (&noise, 99));
            prop_assert!(found.name.is_none_or(|it| it.raw().chars().count() < 200));
        }
    }
}
