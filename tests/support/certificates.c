#include "tests/support/certificates.h"

#include "tests/support/process.h"
#include "tests/support/scratch.h"

/* `extra` is at most eight more arguments. */
static struct certificate make(const char *name, const char *const extra[8])
{
    const struct certificate made = {scratch_text("%s/%s.crt", scratch_dir(), name),
                                     scratch_text("%s/%s.key", scratch_dir(), name)};
    struct process_result result = process_run(
        STRINGS("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                "-nodes", "-days", "2", "-subj", scratch_text("/CN=%s", name), "-out", made.cert,
                "-keyout", made.key, extra[0], extra[1], extra[2], extra[3], extra[4], extra[5],
                extra[6], extra[7]),
        NULL, NO_INPUT);
    cr_assert_eq(result.status, 0, "openssl: %s", result.err.data);
    process_result_fini(&result);
    return made;
}

struct certificate certificate_authority(const char *name)
{
    return make(name, (const char *const[8]){"-addext", "keyUsage=keyCertSign"});
}

struct certificate certificate_issue(struct certificate authority, const char *name,
                                     const char *alt_names)
{
    return make(name, (const char *const[8]){"-CA", authority.cert, "-CAkey", authority.key,
                                             "-addext", "basicConstraints=CA:FALSE", "-addext",
                                             scratch_text("subjectAltName=%s", alt_names)});
}

struct certificate certificate_issue_for_server(struct certificate authority, const char *name)
{
    return make(name, (const char *const[8]){"-CA", authority.cert, "-CAkey", authority.key,
                                             "-addext", "extendedKeyUsage=serverAuth", "-addext",
                                             "subjectAltName=DNS:localhost"});
}
