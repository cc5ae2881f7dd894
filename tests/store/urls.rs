use payonce::config::RedisSettings;
use payonce::store::{RedisStore, Store};

use crate::helpers::open;

#[test]
fn one_deployment_has_one_name() {
    let names: [(&str, &[&str]); 5] = [
        (
            "redis://127.0.0.1:6379",
            &[
                "redis://localhost",
                " REDIS://LocalHost:6379/0\n",
                "rediss://user:p@ss/word@127.0.0.1/",
                "redis://[::1]",
                "redis+cluster://127.0.0.1",
            ],
        ),
        (
            "redis://127.0.0.1:6380/2",
            &["redis://:secret@localhost:6380/2"],
        ),
        (
            "redis://a.test:1,b.test:6379",
            &[
                "redis+cluster://a.test:1,b.test",
                "rediss+cluster://secret@B.test:6379, a.test:1/",
            ],
        ),
        (
            "redis+sentinel://a.test:26379,b.test:2/main",
            &[
                "redis+sentinel://a.test,b.test:2/main",
                "redis+sentinel://u:secret@b.test:2,a.test:26379/main/0",
            ],
        ),
        (
            "redis+sentinel://a.test:26379/Main/1",
            &["redis+sentinel://a.test/Main/1"],
        ),
    ];
    for (name, urls) in names {
        for url in urls {
            assert_eq!(open("pay", url).name(), name, "{url}");
        }
    }
}

#[test]
fn a_wrong_url_is_refused_with_its_cause_and_without_its_password() {
    for (url, cause) in [
        ("", "must start with"),
        ("hunter2@a.test:6379", "must start with"),
        ("http://:hunter2@a.test", "must start with"),
        ("redis://", "host"),
        ("redis://:hunter2@", "host"),
        ("redis://user:hunter2", "port"),
        ("redis://:hunter2@a.test:99999", "port"),
        ("redis://a.test,b.test", "several hosts"),
        ("redis://a.test/hunter2", "database"),
        ("redis://a.test/-1", "database"),
        ("redis://a.test?password=hunter2", "options"),
        ("redis://:hunter2%ff@a.test", "escape"),
        ("redis+sentinel://:hunter2@a.test", "master"),
        ("redis+cluster://a.test/1", "database 0"),
    ] {
        let error = RedisStore::new(
            "pay",
            &RedisSettings {
                url: url.into(),
                ..RedisSettings::default()
            },
        )
        .err();
        let text = error.unwrap_or_else(|| panic!("{url} was accepted")).0;
        assert!(
            text.starts_with("redis.url") && text.contains(cause),
            "{url}: {text}"
        );
        assert!(!text.contains("hunter2"), "{text}");
    }
    assert!(RedisStore::new("pay{}", &RedisSettings::default()).is_err());
}
