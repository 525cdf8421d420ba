import java.io.File;
import java.io.IOException;
import java.net.Authenticator;
import java.net.HttpURLConnection;
import java.net.PasswordAuthentication;
import java.net.URL;
import java.util.HashSet;
import java.util.Set;
import org.apache.ivy.core.settings.IvySettings;
import org.apache.ivy.util.Credentials;
import org.apache.ivy.util.url.CredentialsStore;

/**
 * CheckLogin SETTINGS URL... names the first login that a repository refuses or misses. Ivy
 * reports either as "not found". SETTINGS is Ivy's file, or empty. No password is printed.
 *
 * <p>Janino compiles this, and knows neither generics nor lambdas.
 */
public class CheckLogin extends Authenticator {
  static final int TIMEOUT_MILLIS = 10000;

  /** The realm in which the server has asked for a login, or null. */
  String realm;

  String host;

  /** The login that was sent, or null. */
  Credentials sent;

  public static void main(String[] args) throws Exception {
    if (!args[0].isEmpty()) {
      new IvySettings().load(new File(args[0].replaceFirst("^file:(//)?", "")));
    }
    Set silentHosts = new HashSet();
    for (int i = 1; i < args.length; i++) {
      URL url = new URL(args[i]);
      if (silentHosts.contains(url.getHost())) {
        continue;
      }
      try {
        String fault = new CheckLogin().faultAt(url);
        if (fault != null) {
          System.out.println("login " + fault);
          return;
        }
      } catch (IOException e) {
        silentHosts.add(url.getHost());
      }
    }
  }

  /** Returns null unless the login is what keeps the file from Ivy. */
  String faultAt(URL url) throws IOException {
    Authenticator.setDefault(this);
    HttpURLConnection connection = (HttpURLConnection) url.openConnection();
    connection.setRequestMethod("HEAD");
    connection.setConnectTimeout(TIMEOUT_MILLIS);
    connection.setReadTimeout(TIMEOUT_MILLIS);
    int status = connection.getResponseCode();

    // Some open repositories answer 403 for whatever they lack, so that counts only after a login.
    if (sent != null && (status == 401 || status == 403)) {
      return host + " refuses the login" + user() + " with HTTP " + status + "; check its password and rights in the Ivy settings";
    }
    if (status != 401) {
      return null;
    }
    if (realm == null) {
      return url.getHost() + " answers HTTP 401, and offers no kind of login that Ivy knows";
    }
    return host + " wants a login (HTTP 401); give the Ivy settings credentials for that host and the realm \"" + realm + "\"";
  }

  /** Without a password, the user's name is a token. */
  String user() {
    return sent.getPasswd() == null || sent.getPasswd().isEmpty() ? "" : " of \"" + sent.getUserName() + "\"";
  }

  /** Answers once, where Java would send a wrong password twenty times. */
  protected PasswordAuthentication getPasswordAuthentication() {
    if (realm != null || getRequestorType() != Authenticator.RequestorType.SERVER) {
      return null;
    }
    realm = String.valueOf(getRequestingPrompt());
    host = getRequestingHost();
    sent = CredentialsStore.INSTANCE.getCredentials(realm, host);
    if (sent == null) {
      return null;
    }
    return new PasswordAuthentication(sent.getUserName(), sent.getPasswd() == null ? new char[0] : sent.getPasswd().toCharArray());
  }
}
