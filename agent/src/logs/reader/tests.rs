use futures::TryStreamExt;

use super::*;

const LOG: &str = "\
2030-01-01T01:00:01.5+01:00 stdout F one
2030-01-01T00:00:02Z stderr P tw
2030-01-01T00:00:02Z stderr F o  2
2030-01-01T00:00:03Z stdout F \n\
2030-01-01T00:00:04Z stdout F fo";

async fn read(log: &str, selection: Selection) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, log).unwrap();
    let reader = Reader::open(file.path(), selection).await.unwrap();
    String::from_utf8(reader.into_stream().try_concat().await.unwrap()).unwrap()
}

#[tokio::test]
async fn parts_of_a_line_are_joined_under_one_timestamp() {
    assert_eq!(read(LOG, Selection::default()).await, "one\ntwo  2\n\n");
    let stamped = read(LOG, Selection { timestamps: true, ..Selection::default() }).await;
    assert!(stamped.starts_with("2030-01-01T00:00:01.500000000Z one\n2030-01-01T00:00:02.000000000Z two  2\n"));
}

#[tokio::test]
async fn a_selection_cuts_by_time_and_by_size() {
    let since = "2030-01-01T00:00:02Z".parse().ok();
    assert_eq!(read(LOG, Selection { since, limit_bytes: Some(3), ..Selection::default() }).await, "two");
}

#[tokio::test]
async fn a_tail_can_be_empty_or_span_blocks_or_exceed_the_log() {
    let log: String = (0..5000).map(|line| format!("2030-01-01T00:00:00Z stdout F {line}\n")).collect();
    for lines in [0, 1, 3000, 5000, 9000] {
        let expected: String = (5000_u64.saturating_sub(lines)..5000).map(|line| format!("{line}\n")).collect();
        assert_eq!(read(&log, Selection { tail_lines: Some(lines), ..Selection::default() }).await, expected);
    }
}

#[tokio::test]
async fn a_tail_leaves_out_what_is_written_after_it_was_asked_for() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(b"2030-01-01T00:00:00Z stdout F one\n2030-01-01T00:00:00Z stdout F two\n").unwrap();
    let reader = Reader::open(file.path(), Selection { tail_lines: Some(1), ..Selection::default() }).await.unwrap();
    file.write_all(b"2030-01-01T00:00:00Z stdout F three\n").unwrap();
    assert_eq!(reader.into_stream().try_concat().await.unwrap(), b"two\n");
}

#[tokio::test]
async fn a_tail_and_a_follower_carry_on_across_rotations() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("main.0.log");
    let begin_with = |line| {
        let _ = std::fs::rename(&log, older(&log));
        std::fs::write(&log, format!("2030-01-01T00:00:00Z stdout F {line}\n").repeat(2)).unwrap();
    };
    ["a", "b"].into_iter().for_each(begin_with);
    let mut reader = Reader::open(&log, Selection { tail_lines: Some(3), ..Selection::default() }).await.unwrap();
    reader.follow(async {}).unwrap();
    ["c", "d"].into_iter().for_each(begin_with);
    assert_eq!(reader.into_stream().try_concat().await.unwrap(), b"a\nb\nb\nc\nc\nd\nd\n");
}

#[tokio::test]
async fn following_picks_up_a_half_written_record_and_ends_with_the_container() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(LOG.as_bytes()).unwrap();
    let (exit, exited) = tokio::sync::oneshot::channel::<()>();
    let mut reader = Reader::open(file.path(), Selection::default()).await.unwrap();
    reader.follow(exited.map(drop)).unwrap();
    reader.next().await.unwrap();

    let (next, ()) = tokio::join!(reader.next(), async { file.write_all(b"ur\n").unwrap() });
    assert_eq!(next.unwrap().unwrap(), b"four\n");
    drop(exit);
    assert_eq!(reader.next().await.unwrap(), None);
}
