import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.net.HttpURLConnection;
import java.net.URL;
import java.nio.file.CopyOption;
import java.nio.file.Files;

/**
 * Fetch [URL FILE]... downloads each URL whole, or exits with the reason.
 *
 * <p>Janino compiles this, and knows neither generics nor lambdas.
 */
public class Fetch {
  public static void main(String[] args) {
    for (int i = 0; i < args.length; i += 2) {
      try {
        fetch(args[i], new File(args[i + 1]));
      } catch (IOException e) {
        System.out.println("cannot download " + args[i] + ": " + e);
        System.exit(1);
      }
    }
  }

  static void fetch(String url, File file) throws IOException {
    HttpURLConnection connection = (HttpURLConnection) new URL(url).openConnection();
    connection.setConnectTimeout(60000);
    connection.setReadTimeout(60000);
    if (connection.getResponseCode() != HttpURLConnection.HTTP_OK) {
      throw new IOException("HTTP " + connection.getResponseCode());
    }
    file.getParentFile().mkdirs();
    InputStream in = connection.getInputStream();
    long size = Files.copy(in, file.toPath(), new CopyOption[] {java.nio.file.StandardCopyOption.REPLACE_EXISTING});
    // Java takes a connection that ends early for the end of the file.
    if (size < connection.getContentLengthLong()) {
      throw new IOException("got " + size + " of " + connection.getContentLengthLong() + " bytes");
    }
  }
}
