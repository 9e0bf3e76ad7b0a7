//! Checks that a resource's URI template is one whose variables can be read back out of a URI.

/// Returns the variables of a template, such as `id`, `a` and `b` in `notes://{id}{?a,b}`. The
/// error is a message for the user.
pub(super) fn variables(mut template: &str) -> Result<Vec<&str>, String> {
    let mut variables = Vec::new();
    let mut previous_operator = None;
    while let Some((literal, rest)) = template.split_once('{') {
        let (expression, rest) = rest.split_once('}').ok_or("a `{` is never closed")?;
        let names = expression
            .strip_prefix(['+', '#', '.', '/', ';', '?', '&'])
            .unwrap_or(expression);
        let operator = &expression[..expression.len() - names.len()];

        let follows_query = matches!(previous_operator, Some("?" | "&"));
        if follows_query && !(literal.is_empty() && matches!(operator, "&" | "#")) {
            return Err(QUERY_IS_LAST.into());
        }
        if previous_operator.is_some() && literal.is_empty() && matches!(operator, "" | "+") {
            return Err(format!(
                "nothing shows where `{{{expression}}}` starts in a URI; put some text before it"
            ));
        }
        for name in names.split(',') {
            check_name(name, &variables)?;
            variables.push(name);
        }
        previous_operator = Some(operator);
        template = rest;
    }

    if matches!(previous_operator, Some("?" | "&")) && !template.is_empty() {
        return Err(QUERY_IS_LAST.into());
    }
    Ok(variables)
}

const QUERY_IS_LAST: &str = "a query takes the rest of the URI; move it to the end";

fn check_name(name: &str, earlier: &[&str]) -> Result<(), String> {
    if name.ends_with('*') {
        Err("a parameter cannot take a list from a URI; for a whole path, write `{+name}`".into())
    } else if name.contains(':') {
        Err(format!(
            "`{name}` would give only the start of a value; remove its length"
        ))
    } else if name.is_empty() || name.contains(['{', '=', '!', '@', '|']) {
        Err(format!(
            "`{name}` is no variable; write a name, as in `{{id}}`"
        ))
    } else if earlier.contains(&name) {
        Err(format!("`{name}` is in the URI twice; remove one"))
    } else {
        Ok(())
    }
}
