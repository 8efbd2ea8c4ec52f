#include "server/gate/tls.h"

#include <openssl/pem.h>
#include <openssl/x509.h>

#include <memory>

#include "base/status.h"

namespace kiln {
namespace {

// Null if `text` holds none.
template <typename T>
auto ReadPem(const std::string& text, T* (*read)(BIO*, T**, pem_password_cb*, void*),
             void (*release)(T*)) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  char no_password[] = "";  // With null, OpenSSL would ask the terminal for one.
  return std::unique_ptr<T, void (*)(T*)>(read(input.get(), nullptr, nullptr, no_password),
                                          release);
}

}  // namespace

absl::Status Validate(const Tls& tls) {
  const auto certificate = ReadPem(tls.certificate, PEM_read_bio_X509, X509_free);
  if (certificate == nullptr) return Invalid("the server's certificate is not in PEM form");
  const auto key = ReadPem(tls.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (key == nullptr) return Invalid("the server's key is not in PEM form, or has a password");
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    return Invalid("the server's key is not that of its certificate");
  }
  if (tls.verifies_clients() && ReadPem(tls.client_ca, PEM_read_bio_X509, X509_free) == nullptr) {
    return Invalid("the certificate of the clients' authority is not in PEM form");
  }
  return absl::OkStatus();
}

}  // namespace kiln
