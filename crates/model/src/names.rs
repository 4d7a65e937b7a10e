//! The rules for names. Each check returns what is wrong, in the words that Kubernetes' clients expect.

const DNS_LABEL: &str = "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', and \
    must start and end with an alphanumeric character (e.g. 'my-name',  or '123-abc', regex used for validation is \
    '[a-z0-9]([-a-z0-9]*[a-z0-9])?')";
const DNS_SUBDOMAIN: &str = "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' \
    or '.', and must start and end with an alphanumeric character (e.g. 'example.com', regex used for validation is \
    '[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')";
const NAME_PART: &str = "must consist of alphanumeric characters, '-', '_' or '.', and must start and end with an \
    alphanumeric character (e.g. 'MyName',  or 'my.name',  or '123-abc', regex used for validation is \
    '([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]')";
const LABEL_VALUE: &str = "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or \
    '.', and must start and end with an alphanumeric character (e.g. 'MyValue',  or 'my_value',  or '12345', regex \
    used for validation is '(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?')";

/// The name of a namespace or a container: `my-name`.
pub fn dns_label(name: &str) -> Vec<String> {
    let rule = if is_dns_subdomain(name) { "must not contain dots" } else { DNS_LABEL };
    problems(name, 63, is_dns_label(name), rule)
}

/// The name of most objects: `example.com`.
pub fn dns_subdomain(name: &str) -> Vec<String> {
    problems(name, 253, is_dns_subdomain(name), DNS_SUBDOMAIN)
}

/// The key of a label or an annotation: `example.com/MyName`.
pub fn qualified_name(name: &str) -> Vec<String> {
    let of_part = |part: &str, text: &str, problems: Vec<String>| {
        let empty = text.is_empty().then(|| "must be non-empty".to_owned());
        empty.into_iter().chain(problems).map(|problem| format!("{part} part {problem}")).collect::<Vec<_>>()
    };
    let of_name = |name: &str| of_part("name", name, problems(name, 63, is_name_part(name), NAME_PART));
    match name.split_once('/') {
        None => of_name(name),
        Some((_, rest)) if rest.contains('/') => vec![format!(
            "a qualified name {NAME_PART} with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')"
        )],
        Some(("", name)) => [of_part("prefix", "", Vec::new()), of_name(name)].concat(),
        Some((prefix, name)) => [of_part("prefix", prefix, dns_subdomain(prefix)), of_name(name)].concat(),
    }
}

pub fn label_value(value: &str) -> Vec<String> {
    problems(value, 63, value.is_empty() || is_name_part(value), LABEL_VALUE)
}

/// The first complaint about either half of a label.
pub fn check_label(key: &str, value: &str) -> Result<(), String> {
    let about = |text: &str, complaints: Vec<String>| complaints.first().map(|why| format!("{text:?}: {why}"));
    about(key, qualified_name(key)).or_else(|| about(value, label_value(value))).map_or(Ok(()), Err)
}

fn problems(text: &str, longest: usize, follows_rule: bool, rule: &str) -> Vec<String> {
    let too_long = (text.len() > longest).then(|| format!("must be no more than {longest} characters"));
    too_long.into_iter().chain((!follows_rule).then(|| rule.to_owned())).collect()
}

fn is_dns_subdomain(text: &str) -> bool {
    text.split('.').all(is_dns_label)
}

fn is_dns_label(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

fn is_name_part(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

/// Whether `text` starts and ends with a letter, and has only letters and `joiners` between.
fn is_word(text: &str, is_letter: fn(char) -> bool, joiners: &str) -> bool {
    text.starts_with(is_letter)
        && text.ends_with(is_letter)
        && text.chars().all(|c| is_letter(c) || joiners.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn good_names_have_no_problems() {
        let problems = [dns_label("a-1"), dns_subdomain("a.b-c"), qualified_name("a.io/B_c"), label_value("")];
        assert!(problems.iter().all(Vec::is_empty), "{problems:?}");
    }

    #[test]
    fn a_problem_names_the_rule_and_the_part() {
        assert_eq!(dns_label("a.b"), ["must not contain dots"]);
        assert_eq!(dns_subdomain("a..b"), [DNS_SUBDOMAIN]);
        assert_eq!(qualified_name("/a"), ["prefix part must be non-empty"]);
        assert_eq!(qualified_name(&"a".repeat(64)), ["name part must be no more than 63 characters"]);
        assert_eq!(label_value("c d"), [LABEL_VALUE]);
    }
}
