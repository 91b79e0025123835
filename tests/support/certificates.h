/* Certificates for TLS tests, made by the openssl command in the test's scratch directory. */
#ifndef TESTS_SUPPORT_CERTIFICATES_H
#define TESTS_SUPPORT_CERTIFICATES_H

/* The paths of two PEM files. */
struct certificate {
    const char *cert;
    const char *key;
};

#define LOOPBACK_NAMES "DNS:localhost,IP:127.0.0.1"

/* `name` is the common name and the stem of the files, which replace any made before under it. */
struct certificate certificate_authority(const char *name);

/* Good for a server or a client. `alt_names` is in openssl's subjectAltName syntax. */
struct certificate certificate_issue(struct certificate authority, const char *name,
                                     const char *alt_names);

/* For localhost, and good only for a server, as those of public authorities are. */
struct certificate certificate_issue_for_server(struct certificate authority, const char *name);

#endif
