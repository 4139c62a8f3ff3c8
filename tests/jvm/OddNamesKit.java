import org.apache.iceberg.rest.RESTCompatibilityKitCatalogTests;

/** The Kit's table tests, with the features on that it has no setting for. */
public class OddNamesKit extends RESTCompatibilityKitCatalogTests {
  @Override
  protected boolean supportsNestedNamespaces() {
    return true;
  }

  @Override
  protected boolean supportsNamesWithSlashes() {
    return true;
  }
}
